package decide

import (
	"slices"

	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/policy"
)

// checkDelegation checks that every agent's ceiling has the permission, and that the delegation and each earlier agent's
// authority cover it. An agent with no delegation has only its standing list.
func (e *evaluation) checkDelegation(permission *policy.Permission) bool {
	const insufficient = pdpv1.ReasonCode_REASON_CODE_INSUFFICIENT_SCOPE
	d := e.request.Delegation
	if len(e.agents) == 0 {
		return d == nil || e.deny(insufficient, "", "A delegation needs an actor.")
	}
	passes := true
	for _, a := range e.agents {
		if a.limits.Ceiling != nil && !a.limits.Ceiling.Has(permission) {
			passes = e.deny(pdpv1.ReasonCode_REASON_CODE_ACTOR_NOT_ALLOWED, "", "The agent ", a.ID, " can never have ", permission.Name, ".")
		}
	}
	switch {
	case !passes:
		return false
	case d == nil:
		return e.agents[0].limits.Standing.Has(permission) ||
			e.deny(insufficient, "", "The agent has no delegation, and needs the scope ", permission.Scope, ".")
	case d.GetExpiresAt() != nil && !d.GetExpiresAt().AsTime().After(e.vars.Now):
		return e.deny(pdpv1.ReasonCode_REASON_CODE_DELEGATION_EXPIRED, "", "The delegation has expired.")
	}
	for _, hop := range d.GetChain() {
		if authority := hop.GetAuthority(); authority != nil && !e.covers(authority.GetScopes(), authority.GetAuthorizationDetails(), permission) {
			passes = e.deny(insufficient, "", "The earlier agent ", hop.GetActor().GetId(), " lacked the scope ", permission.Scope, ".")
		}
	}
	if !e.covers(d.GetScopes(), d.GetAuthorizationDetails(), permission) {
		passes = e.deny(insufficient, "", "The delegation lacks the scope ", permission.Scope, ".")
	}
	return passes
}

func (e *evaluation) covers(scopes []string, details []*structpb.Struct, permission *policy.Permission) bool {
	if slices.Contains(scopes, permission.Scope) {
		return true
	}
	for _, entry := range details {
		if e.entryCovers(entry, permission) {
			return true
		}
	}
	return false
}

// IsCheckable reports whether an RFC 9396 entry is about a resource and could cover something. A member that is not known
// here may be a restriction, so an entry with one covers nothing.
func IsCheckable(entry *structpb.Struct, resource *policy.Resource) bool {
	fields, knownFields := entry.GetFields(), 2
	if identifier, narrowed := fields["identifier"]; narrowed {
		if IDText(identifier) == "" {
			return false
		}
		knownFields++
	}
	return len(fields) == knownFields && fields["type"].GetStringValue() == resource.Name && fields["actions"].GetListValue() != nil
}

func (e *evaluation) entryCovers(entry *structpb.Struct, permission *policy.Permission) bool {
	identifier, narrowed := entry.GetFields()["identifier"]
	return IsCheckable(entry, permission.Resource) &&
		(!narrowed || !permission.Collection && (e.vars.Unknown || IDText(identifier) == e.instance)) &&
		slices.ContainsFunc(entry.GetFields()["actions"].GetListValue().GetValues(), func(action *structpb.Value) bool {
			return action.GetStringValue() == permission.Action
		})
}
