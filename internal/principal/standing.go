package principal

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/policy"
)

// DelegationUnder returns the delegation to decide with. An agent that had only its standing list can pass on no more than
// that list, as the current policy has it. The list becomes authorization details, because one scope can cover several
// permissions.
func (p *Principal) DelegationUnder(current *policy.Policy) *pdpv1.Delegation {
	if !p.limitedToBothStandingLists && (p.Token == nil || !p.Token.Standing) || len(p.Delegation.GetChain()) == 0 {
		return p.Delegation
	}
	d := proto.CloneOf(p.Delegation)
	standing := current.Actor(d.GetChain()[0].GetActor().GetId()).Standing
	for _, resource := range current.Resources {
		var actions []*structpb.Value
		for _, permission := range resource.Permissions {
			if standing.Has(permission) && (!p.limitedToBothStandingLists || current.Actor(p.Actor.GetId()).Standing.Has(permission)) {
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
