package gateway

import (
	"errors"
	"fmt"
	"maps"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/gateway/arguments"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/guards/a2awire"
	"github.com/agentpdp/agentpdp/internal/guards/toolschema"
	"github.com/agentpdp/agentpdp/internal/jsonvalue"
	"github.com/agentpdp/agentpdp/internal/policy"
)

// preparedCall is a call that is ready to be decided.
type preparedCall struct {
	// policy is the one under which the arguments were examined, and so the one that must decide.
	policy *policy.Policy
	// needs has the gateway's own permission, if it has one, and then the call's.
	needs []authorize.Need
}

// prepareProxyCall prepares a call to an MCP server.
func (g *Gateway) prepareProxyCall(call ProxyCall) *preparedCall {
	p := g.config.Service.Policy()
	own := authorize.Need{Permission: call.Permission, Call: &structpb.Struct{Fields: map[string]*structpb.Value{
		"upstream": structpb.NewStringValue(call.Upstream.Name), "method": structpb.NewStringValue(call.Method),
	}}}
	if call.Skill != nil {
		own.Permission, own.Call.Fields["skill"] = call.Skill.Permission, structpb.NewStringValue(call.Skill.Remote)
	}
	var err error
	own.Arguments, err = jsonvalue.Parse(call.Arguments)
	if err != nil {
		own.BadArguments = fmt.Errorf("arguments %w", err)
	} else {
		own.BadArguments = examineArguments(p, &own, call.Skill)
	}
	prepared := g.withGatewayPermission(p, own)
	if gate := p.Permission(g.config.Permission); len(prepared.needs) > 1 && gate != nil && len(gate.Approval.All) > 0 {
		// The gateway's permission has no arguments of its own, and its approval must still be for this call alone. No schema
		// describes a call, so its sensitive values are masked here. A mask is a keyed hash, so the approval is still bound
		// to the value.
		shown := own.Arguments
		if permission := p.Permission(own.Permission); permission != nil {
			shown = permission.Arguments.Shape.Mask(shown, g.config.Secrets.Hasher("masks").Sum)
		}
		prepared.needs[0].Call = &structpb.Struct{Fields: maps.Clone(own.Call.GetFields())}
		prepared.needs[0].Call.Fields["arguments"] = structpb.NewStructValue(shown)
	}
	return prepared
}

// withGatewayPermission returns a call that needs the gateway's own permission, if it has one, as well as own.
func (g *Gateway) withGatewayPermission(p *policy.Policy, own authorize.Need) *preparedCall {
	if gate := g.config.Permission; gate != "" && gate != own.Permission {
		return &preparedCall{p, []authorize.Need{{Permission: gate, Call: own.Call}, own}}
	}
	return &preparedCall{p, []authorize.Need{own}}
}

// examineArguments builds a need's data, and returns why its arguments could mislead a rule, if they could. skill may be nil.
func examineArguments(p *policy.Policy, need *authorize.Need, skill *upstream.Skill) error {
	permission := p.Permission(need.Permission)
	if permission == nil {
		return nil // The decision will deny the unknown permission.
	}
	var instance *upstream.Instance
	var inputs toolschema.Place
	if skill != nil {
		instance = skill.Instance
		if skill.Tool != nil && (permission.ArgumentsRead != nil || instance != nil) {
			inputs = skill.Inputs()
		}
	}
	shape := permission.Arguments.Shape
	if err := arguments.Examine(need.Arguments, permission.ArgumentsRead, shape, inputs); err != nil || instance == nil {
		return err
	}
	if err := arguments.Examine(need.Arguments, instance.Reads, shape, inputs); err != nil {
		return err
	}
	read, err := arguments.Read(need.Arguments, instance.Reads, shape)
	if err == nil {
		need.Data, err = instance.Build(read)
	}
	if problem := bounds.Problem(need.Data, bounds.MaxNesting); problem != "" {
		return errors.New("arguments must give an instance within the limits, and this one " + problem)
	}
	return err
}

// prepareMessage prepares the decision on a message for a skill.
func (g *Gateway) prepareMessage(skill *upstream.Skill, req *a2a.SendMessageRequest) (*preparedCall, error) {
	if skill.Tool != nil {
		return g.prepareToolMessage(skill, req.Message)
	}
	p, own := g.config.Service.Policy(), authorize.Need{Permission: skill.Permission}
	var err error
	own.Arguments, err = a2awire.Arguments(req.Message)
	if err != nil {
		return nil, err
	}
	own.Call, err = a2awire.Call(skill.Remote, req)
	if err != nil {
		return nil, err
	}
	own.Call.Fields["upstream"] = structpb.NewStringValue(skill.Upstream.Name)
	if problem := bounds.Problem(own.Arguments, bounds.MaxNesting); problem != "" {
		return nil, invalid("arguments %s", problem)
	} else if problem := bounds.Problem(own.Call, bounds.MaxNesting); problem != "" {
		return nil, invalid("the message %s", problem)
	}
	own.BadArguments = examineArguments(p, &own, skill)
	return g.withGatewayPermission(p, own), nil
}

// prepareToolMessage is prepareMessage for a message to an MCP tool, which is sent the message's data part and nothing else.
func (g *Gateway) prepareToolMessage(skill *upstream.Skill, message *a2a.Message) (*preparedCall, error) {
	text, err := upstream.ToolArguments(message)
	if err != nil {
		return nil, err
	}
	prepared := g.prepareProxyCall(ProxyCall{Upstream: skill.Upstream, Skill: skill, Method: "tools/call", Arguments: jsontext.Value(text)})
	// A2A carries every number as a float64, so a large one has already been rounded, and is not what the caller sent.
	own := prepared.needs[len(prepared.needs)-1]
	jsonvalue.Each(own.Arguments, func(v *structpb.Value) {
		if digits := jsonvalue.Digits(v); digits != "" && digits != "-0" {
			err = invalid("arguments has a number beyond ±(2^53 − 1), which A2A does not carry exactly; send it as a string")
		}
	})
	return prepared, err
}
