package authorize

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/policy"
)

// delegationUnder returns the delegation to decide with. An agent that had only its standing list has passed on that
// list as p has it. It is written as authorization details, since a scope can cover permissions that are not listed.
func (w *who) delegationUnder(p *policy.Policy) *pdpv1.Delegation {
	if !w.standing && (w.token == nil || !w.token.Standing) || len(w.delegation.GetChain()) == 0 {
		return w.delegation
	}
	d := proto.CloneOf(w.delegation)
	standing := p.Actor(d.GetChain()[0].GetActor().GetId()).Standing
	for _, resource := range p.Resources {
		var actions []*structpb.Value
		for _, permission := range resource.Permissions {
			if standing.Has(permission) && (!w.standing || p.Actor(w.actor.GetId()).Standing.Has(permission)) {
				actions = append(actions, structpb.NewStringValue(permission.Action))
			}
		}
		if actions != nil {
			d.AuthorizationDetails = append(d.AuthorizationDetails, &structpb.Struct{Fields: map[string]*structpb.Value{
				"type": structpb.NewStringValue(resource.Name), "actions": structpb.NewListValue(&structpb.ListValue{Values: actions}),
			}})
		}
	}
	return d
}
