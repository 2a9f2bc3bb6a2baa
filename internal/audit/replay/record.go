package replay

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/jsonvalue"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/policy/condition"
)

// These index the objects of a request.
const (
	inData = iota
	inArguments
	inContext
	inAttributes
	objects
)

// paths name the objects as conditions do.
var paths = [objects]string{condition.Data, condition.Arguments, condition.Context, "subject.attributes"}

// record is a recorded decision, with as much of its request as was kept.
type record struct {
	*pdpv1.AuditRecord
	stage stage
	// opened says that this decision opened the approval that it names.
	opened  bool
	request decide.Request
	objects [objects]*structpb.Struct
	// unusable says why nothing in an object can be read. It is empty for an object that can be.
	unusable [objects]Why
}

func newRecord(stored *pdpv1.AuditRecord, decider *policy.Policy, opened bool) *record {
	r := &record{AuditRecord: stored, stage: stageOf(stored, decider), opened: opened}
	r.objects = [objects]*structpb.Struct{r.GetData(), r.GetArguments(), r.GetContext(), r.GetAttributes()}
	for i, name := range [objects]string{"data", "arguments", "context", "attributes"} {
		if slices.Contains(r.GetTooLarge(), name) {
			r.unusable[i] = TooLarge
		} else if slices.Contains(r.GetRedacted(), name) {
			r.unusable[i], r.objects[i] = Redacted, nil // A redaction marker can stand for any key or value.
		}
	}
	jsonvalue.Unlabel(r.objects[inArguments])
	if r.GetSubject() != nil {
		r.Subject.Attributes = r.objects[inAttributes]
	}
	r.request = decide.Request{
		Subject: r.GetSubject(), Actor: r.GetActor(), Delegation: r.GetDelegation(), Permission: r.GetPermission(),
		Data: r.objects[inData], Arguments: r.objects[inArguments], Context: r.objects[inContext],
	}
	return r
}

// stage is the check at which a decision ended. The stages are in the order in which the engine runs them.
type stage int

const (
	notThePolicy stage = iota
	beforeInstance
	atInstance
	atSchemas
	atDenyRules
	afterDenyRules
	passed
)

// stageOf returns how far a decision got. Without the policy that made it, every rule is taken for a deny rule.
func stageOf(r *pdpv1.AuditRecord, p *policy.Policy) stage {
	if r.GetRetry() || r.GetPrecheck() {
		return notThePolicy
	}
	if len(r.GetReasons()) == 0 {
		return passed
	}
	first := r.GetReasons()[0]
	switch first.GetCode() {
	case pdpv1.ReasonCode_REASON_CODE_UNKNOWN_PERMISSION, pdpv1.ReasonCode_REASON_CODE_NO_GRANT, pdpv1.ReasonCode_REASON_CODE_ACTOR_NOT_ALLOWED,
		pdpv1.ReasonCode_REASON_CODE_DELEGATION_EXPIRED, pdpv1.ReasonCode_REASON_CODE_INSUFFICIENT_SCOPE:
		return beforeInstance
	case pdpv1.ReasonCode_REASON_CODE_NO_INSTANCE, pdpv1.ReasonCode_REASON_CODE_TENANT_MISMATCH:
		return atInstance
	case pdpv1.ReasonCode_REASON_CODE_INVALID_DATA:
		return atSchemas
	case pdpv1.ReasonCode_REASON_CODE_DENY_RULE, pdpv1.ReasonCode_REASON_CODE_CONDITION_FALSE, pdpv1.ReasonCode_REASON_CODE_CONDITION_ERROR:
		if p == nil || p.Rule(first.GetRule()) == nil || p.Rule(first.GetRule()).Effect == policy.Deny {
			return atDenyRules
		}
		return afterDenyRules
	case pdpv1.ReasonCode_REASON_CODE_LIMIT_EXCEEDED, pdpv1.ReasonCode_REASON_CODE_TOO_MANY_PENDING, pdpv1.ReasonCode_REASON_CODE_APPROVAL_UNKNOWN,
		pdpv1.ReasonCode_REASON_CODE_APPROVAL_MISMATCH, pdpv1.ReasonCode_REASON_CODE_APPROVAL_REJECTED, pdpv1.ReasonCode_REASON_CODE_APPROVAL_EXPIRED,
		pdpv1.ReasonCode_REASON_CODE_APPROVAL_CANCELLED, pdpv1.ReasonCode_REASON_CODE_APPROVAL_USED:
		return passed
	default:
		return notThePolicy
	}
}

// outcome is what a rule's condition gave.
type outcome int

const (
	unknown outcome = iota
	held
	didNotHold
	failed
)

// outcomeOf returns what the recorded answer shows of a rule of p, the policy that decided. The rule must select the subject.
func (r *record) outcomeOf(rule *policy.Rule, p *policy.Policy) outcome {
	if i := slices.IndexFunc(r.GetReasons(), func(reason *pdpv1.Reason) bool { return reason.GetRule() == rule.ID }); i >= 0 {
		switch r.GetReasons()[i].GetCode() {
		case pdpv1.ReasonCode_REASON_CODE_DENY_RULE, pdpv1.ReasonCode_REASON_CODE_LIMIT_EXCEEDED:
			return held
		case pdpv1.ReasonCode_REASON_CODE_CONDITION_FALSE:
			return didNotHold
		case pdpv1.ReasonCode_REASON_CODE_CONDITION_ERROR:
			return failed
		default:
		}
	}
	granted, awaited := r.GetOutcome() == pdpv1.Outcome_OUTCOME_GRANTED, r.GetOutcome() == pdpv1.Outcome_OUTCOME_APPROVAL_REQUIRED
	var holds, known bool
	switch rule.Effect {
	case policy.Deny:
		known = r.stage > atDenyRules
	case policy.Allow:
		first := p.Rule(r.GetRule())
		holds, known = first == rule, first != nil && rule.Order <= first.Order
	case policy.RequireApproval:
		// An approval that was opened earlier can list rules that no longer hold.
		holds = slices.Contains(r.GetApprovalRules(), rule.ID)
		known = (granted || awaited) && r.GetApprovalToken() == "" || awaited && (!holds || r.opened)
	case policy.Limit:
		_, holds = r.GetCosts()[rule.ID]
		known = granted && !r.GetDryRun() && !rule.Budget.Sensitive
	}
	switch {
	case !known:
		return unknown
	case holds:
		return held
	default:
		return didNotHold
	}
}

// mayHaveBroken reports whether the request may have been denied because this object broke its schema.
func (r *record) mayHaveBroken(object int) bool {
	const mostReasons = 20 // A record with this many may have left some out.
	names := func(reason *pdpv1.Reason) bool { return strings.HasPrefix(reason.GetMessage(), paths[object]) }
	return r.stage == atSchemas && (len(r.GetReasons()) >= mostReasons || slices.ContainsFunc(r.GetReasons(), names))
}
