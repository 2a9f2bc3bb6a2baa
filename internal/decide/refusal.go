package decide

import (
	"fmt"
	"slices"
	"strings"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
)

// problem is one kind of refusal, in the terms of RFC 9457.
type problem struct {
	kind, title string
	status      int32
	// advice follows the reasons, and challenge is the WWW-Authenticate value.
	advice, challenge string
}

const (
	// ProblemPrefix starts the type of every refusal.
	ProblemPrefix = "urn:agentpdp:problem:"
	invalidToken  = `Bearer error="invalid_token"`
)

// RefusalFacts is what a refusal depends on that its decision does not say.
type RefusalFacts struct {
	// ArgumentReasons are the decision's reasons that concern the arguments. The remote caller sent those, and so may be
	// told what is wrong with them.
	ArgumentReasons []*pdpv1.Reason
	// OnlyTokenRevoked says that a new token would be accepted.
	OnlyTokenRevoked bool
	// OtherScope, unless empty, is named in a challenge beside the scope that is missing.
	OtherScope string
}

func problemOf(code pdpv1.ReasonCode) problem {
	switch code {
	case pdpv1.ReasonCode_REASON_CODE_ANONYMOUS:
		return problem{ProblemPrefix + "unauthenticated", "Sign-in needed", 401, "Send an access token.", "Bearer"}
	case pdpv1.ReasonCode_REASON_CODE_INVALID_TOKEN, pdpv1.ReasonCode_REASON_CODE_DELEGATION_EXPIRED:
		return problem{ProblemPrefix + "invalid-token", "Token not valid", 401, "Get a new access token and try again.", invalidToken}
	case pdpv1.ReasonCode_REASON_CODE_REVOKED:
		return problem{kind: ProblemPrefix + "revoked", title: "Access revoked", status: 403}
	case pdpv1.ReasonCode_REASON_CODE_INSUFFICIENT_SCOPE:
		return problem{kind: ProblemPrefix + "insufficient-scope", title: "Scope missing", status: 403, advice: "Ask the user to delegate it."}
	case pdpv1.ReasonCode_REASON_CODE_NO_INSTANCE:
		return problem{kind: ProblemPrefix + "not-found", title: "Not found", status: 404}
	case pdpv1.ReasonCode_REASON_CODE_INVALID_DATA:
		return problem{kind: ProblemPrefix + "invalid-data", title: "Request not valid", status: 422}
	case pdpv1.ReasonCode_REASON_CODE_LIMIT_EXCEEDED, pdpv1.ReasonCode_REASON_CODE_TOO_MANY_PENDING:
		return problem{kind: ProblemPrefix + "limit-exceeded", title: "Limit reached", status: 429}
	case pdpv1.ReasonCode_REASON_CODE_APPROVAL_REJECTED:
		return problem{kind: ProblemPrefix + "approval-rejected", title: "Approval refused", status: 403, advice: "Do not ask for the same again."}
	case pdpv1.ReasonCode_REASON_CODE_APPROVAL_UNKNOWN, pdpv1.ReasonCode_REASON_CODE_APPROVAL_MISMATCH,
		pdpv1.ReasonCode_REASON_CODE_APPROVAL_EXPIRED, pdpv1.ReasonCode_REASON_CODE_APPROVAL_CANCELLED,
		pdpv1.ReasonCode_REASON_CODE_APPROVAL_USED:
		return problem{
			kind: ProblemPrefix + "approval-not-usable", title: "Approval not usable", status: 403,
			advice: "If this is still to be done, ask again without the approval's token.",
		}
	case pdpv1.ReasonCode_REASON_CODE_UNAVAILABLE:
		return problem{kind: ProblemPrefix + "unavailable", title: "No decision for now", status: 503, advice: "Try again later."}
	default:
		return problem{kind: ProblemPrefix + "denied", title: "Not allowed", status: 403}
	}
}

// Refuse returns what the remote caller is told of a decision that is not a grant.
func Refuse(d *pdpv1.Decision, facts RefusalFacts) *pdpv1.Refusal {
	if d.GetOutcome() == pdpv1.Outcome_OUTCOME_APPROVAL_REQUIRED {
		return approvalRefusal(d)
	}
	reasons := disclose(d.GetReasons(), facts.ArgumentReasons)
	var first pdpv1.ReasonCode
	if len(reasons) > 0 {
		first = reasons[0].GetCode()
	}
	p := problemOf(first)
	if facts.OnlyTokenRevoked {
		p = problemOf(pdpv1.ReasonCode_REASON_CODE_INVALID_TOKEN)
	}
	if scope := d.GetRequiredScope(); scope != "" {
		p.challenge = `Bearer error="insufficient_scope", scope="` + headerSafe(strings.TrimSpace(scope+" "+facts.OtherScope)) + `"`
	}

	const maxReasonsInDetail = 10
	var buffer [512]byte
	detail := buffer[:0]
	for _, reason := range reasons[:min(len(reasons), maxReasonsInDetail)] {
		detail = append(append(detail, reason.GetMessage()...), ' ')
	}
	if p.advice != "" {
		detail = append(append(detail, p.advice...), ' ')
	}
	for i, name := range d.GetAlternatives() {
		if i == 0 {
			detail = append(detail, "Allowed instead: "...)
		}
		detail = append(detail, name...)
		if i < len(d.GetAlternatives())-1 {
			detail = append(detail, ", "...)
		} else {
			detail = append(detail, ". "...)
		}
	}
	return &pdpv1.Refusal{
		Type: p.kind, Title: p.title, Status: p.status, Detail: string(detail[:max(len(detail)-1, 0)]),
		Reasons: reasons, Alternatives: d.GetAlternatives(), WwwAuthenticate: p.challenge,
	}
}

func approvalRefusal(d *pdpv1.Decision) *pdpv1.Refusal {
	a := d.GetApproval()
	detail := d.GetPermission() + " needs a person's approval."
	switch {
	case a.GetState() == pdpv1.ApprovalState_APPROVAL_STATE_APPROVED:
		detail = d.GetPermission() + " has been approved. Make the same call again, with the approval's token."
	case a.GetUrl() != "":
		detail += " It can be given at " + a.GetUrl() + " and then the same call, unchanged, will succeed once."
	}
	return &pdpv1.Refusal{
		Type: ProblemPrefix + "approval-required", Title: "Approval needed", Status: 403, Detail: detail,
		ApprovalToken: a.GetToken(), ApprovalUrl: a.GetUrl(),
	}
}

// disclose rewrites the reasons for a remote caller. They reveal nothing about the instance or a
// condition, and do not show that something exists in another tenant.
func disclose(reasons, argumentReasons []*pdpv1.Reason) []*pdpv1.Reason {
	shown := make([]*pdpv1.Reason, len(reasons))
	for i, reason := range reasons {
		switch code := reason.GetCode(); {
		case code == pdpv1.ReasonCode_REASON_CODE_NO_INSTANCE, code == pdpv1.ReasonCode_REASON_CODE_TENANT_MISMATCH:
			reason = &pdpv1.Reason{Code: pdpv1.ReasonCode_REASON_CODE_NO_INSTANCE, Message: "There is no such instance."}
		case code == pdpv1.ReasonCode_REASON_CODE_CONDITION_ERROR:
			reason = &pdpv1.Reason{Code: code, Rule: reason.GetRule(), Message: "The rule " + reason.GetRule() + " could not be evaluated."}
		case code == pdpv1.ReasonCode_REASON_CODE_INVALID_DATA && !slices.Contains(argumentReasons, reason):
			reason = &pdpv1.Reason{Code: code, Message: "What the service knows of this call does not fit its policy."}
		}
		shown[i] = reason
	}
	return slices.CompactFunc(shown, func(a, b *pdpv1.Reason) bool { return a.GetRule() == b.GetRule() && a.GetMessage() == b.GetMessage() })
}

// headerSafe percent-encodes what is not printable ASCII. The loader has refused quotes and backslashes.
func headerSafe(scope string) string {
	if !strings.ContainsFunc(scope, func(c rune) bool { return c > '~' }) {
		return scope
	}
	var safe []byte
	for _, b := range []byte(scope) {
		if b > '~' {
			safe = fmt.Appendf(safe, "%%%02X", b)
		} else {
			safe = append(safe, b)
		}
	}
	return string(safe)
}
