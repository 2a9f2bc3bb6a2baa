package approvals

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/jsonvalue"
	"github.com/agentpdp/agentpdp/internal/store"
)

// sealed is the stored form of a request's objects: each part is an encrypted DecideRequest.
type sealed struct {
	Whole []byte `json:"whole"`
	// Masked is shown to everyone who is not an eligible approver. It is stored only if the request has a sensitive value.
	// It is made when the approval is opened, so that a later policy cannot unmask anything.
	Masked []byte `json:"masked,omitempty"`
}

func (s *Service) seal(token string, req *EvaluatedRequest) ([]byte, error) {
	jsonvalue.OpenAll(req.Arguments, req.Call)
	var failure error
	encrypt := func(name string, objects *pdpv1.DecideRequest) []byte {
		plain, err := proto.Marshal(objects)
		if err != nil {
			failure = fmt.Errorf("encode an approval's values: %w", err)
		}
		return s.box.Seal(name, plain)
	}
	parts := sealed{Whole: encrypt(token, &pdpv1.DecideRequest{
		Subject: req.Subject, Data: req.Data, Arguments: req.Arguments, Context: req.Context, Call: req.Call,
	})}
	permission := req.Result.Permission
	masked := &pdpv1.DecideRequest{
		Data: permission.Resource.Shape.Mask(req.Data, s.masks.Sum), Arguments: permission.Arguments.Shape.Mask(req.Arguments, s.masks.Sum),
	}
	if masked.GetData() != req.Data || masked.GetArguments() != req.Arguments {
		// The masked copy leaves out the call, which can repeat the arguments in a form that no schema describes.
		parts.Masked = encrypt(token+" masked", masked)
	}
	if failure != nil {
		return nil, failure
	}
	return store.Encode(parts)
}

// values is a request's objects, decrypted. Both parts are nil once they have been deleted.
type values struct {
	whole, masked *pdpv1.DecideRequest
}

// readValues reads and decrypts the request objects of each record.
func (s *Service) readValues(ctx context.Context, records ...*Record) ([]values, error) {
	if len(records) == 0 {
		return nil, nil
	}
	keys := make([]string, len(records))
	for i, r := range records {
		keys[i] = valuesKey(r.Token)
	}
	stored, err := s.Store.Get(ctx, store.State, keys...)
	all := make([]values, len(records))
	for i := 0; err == nil && i < len(all); i++ {
		if stored[i].Version != 0 {
			all[i], err = s.unseal(records[i].Token, stored[i].Value)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("read an approval's values: %w", err)
	}
	return all, nil
}

func (s *Service) unseal(token string, stored []byte) (v values, err error) {
	decrypt := func(name string, ciphertext []byte) (*pdpv1.DecideRequest, error) {
		plain, err := s.box.Open(name, ciphertext)
		if err != nil {
			return nil, err
		}
		req := &pdpv1.DecideRequest{}
		return req, proto.Unmarshal(plain, req) // UnmarshalVT would drop the digits of a long number.
	}
	var parts sealed
	if err := store.Decode(stored, &parts); err != nil {
		return values{}, err
	}
	v.whole, err = decrypt(token, parts.Whole)
	v.masked = v.whole
	if err == nil && len(parts.Masked) > 0 {
		v.masked, err = decrypt(token+" masked", parts.Masked)
	}
	return v, err
}
