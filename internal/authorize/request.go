package authorize

import (
	"cmp"

	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/principal"
)

// request is a well-formed request that its caller may make, with any defaults filled in.
type request struct {
	caller    *identity.Caller
	principal *principal.Principal
	// input is what the engine reads, and call is what only approvers see.
	input                    decide.Request
	call                     *structpb.Struct
	approvalToken, requestID string
	dryRun, explain          bool

	// isPrecheck says that the instance is not known, so the request can only be denied or let through to a later decision.
	isPrecheck bool
	// redeemsWithoutToken spends an approval that the same request has been given, as if its token had been sent.
	redeemsWithoutToken bool
	// badArguments, unless empty, denies the request with this sentence if nothing else denies it first.
	badArguments string
	// otherScope is named in a challenge as well, because the same call needs it too.
	otherScope string
}

// newRequest fills in a message from the defaults of its batch, which may be nil.
func newRequest(caller *identity.Caller, who *principal.Principal, message, defaults *pdpv1.DecideRequest) (request, error) {
	req := request{
		caller: caller, principal: who, input: who.Request(cmp.Or(message.GetPermission(), defaults.GetPermission())),
		call: cmp.Or(message.GetCall(), defaults.GetCall()), approvalToken: message.GetApprovalToken(), requestID: message.GetRequestId(),
		dryRun: defaults.GetDryRun(), explain: defaults.GetExplain(),
	}
	req.input.Data = cmp.Or(message.GetData(), defaults.GetData())
	req.input.Arguments = cmp.Or(message.GetArguments(), defaults.GetArguments())
	req.input.Context = cmp.Or(message.GetContext(), defaults.GetContext())
	if message != nil && message.DryRun != nil {
		req.dryRun = message.GetDryRun()
	}
	if message != nil && message.Explain != nil {
		req.explain = message.GetExplain()
	}
	if req.explain && !caller.Has(identity.Assert) {
		return req, fault.PermissionDenied.Errorf("explain needs a key with the %q capability", identity.Assert)
	}
	return req, caller.RequireMayAsk(req.input.Permission)
}
