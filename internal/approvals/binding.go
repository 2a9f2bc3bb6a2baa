package approvals

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
)

// EvaluatedRequest is a request that the policy has been evaluated on, with the result.
type EvaluatedRequest struct {
	*decide.Request
	Result *decide.Result
	// Key is the name of the API key that made the request.
	Key  string
	Call *structpb.Struct

	bindings []string
}

// Bindings returns keyed hashes of everything that an approval for this request is bound to. There is one hash for each
// secret, the current secret first, because during a rotation another replica may use any of them.
func (s *Service) Bindings(req *EvaluatedRequest) []string {
	if req.bindings != nil {
		return req.bindings
	}
	permission, agents := req.Result.Permission, req.Agents()
	bound := binary.AppendUvarint(make([]byte, 0, 512), uint64(len(agents)))
	text := func(s string) { bound = append(binary.AppendUvarint(bound, uint64(len(s))), s...) }
	for _, a := range agents {
		text(a.GetId())
	}
	text(req.Key)
	text(req.Subject.GetTenant())
	text(req.Subject.GetId())
	text(permission.Name)
	bound = schema.AppendCanonical(bound, structpb.NewStructValue(req.Data), permission.Resource.Shape)
	bound = schema.AppendCanonical(bound, structpb.NewStructValue(req.Arguments), permission.Arguments.Shape)
	bound = schema.AppendCanonical(bound, structpb.NewStructValue(req.Call), nil)
	digest := sha256.Sum256(bound)
	for _, sum := range s.bindings.Sums(digest[:]) {
		req.bindings = append(req.bindings, hex.EncodeToString(sum))
	}
	return req.bindings
}
