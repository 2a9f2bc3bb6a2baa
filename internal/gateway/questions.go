package gateway

import (
	"errors"
	"fmt"
	"maps"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/clients/go/pdpa2a"
	"github.com/agentpdp/agentpdp/clients/go/toolschema"
	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/gateway/arguments"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/jsonvalue"
	"github.com/agentpdp/agentpdp/internal/policy"
)

// question is one permission that a call needs.
type question struct {
	permission            string
	data, arguments, call *structpb.Struct
	// policy is the one under which the arguments were examined, and so the one that must decide.
	policy *policy.Policy
	// objection, unless nil, says why the arguments cannot be decided safely.
	objection error
}

// callQuestions returns what must be granted for a call to an MCP server: the gateway's own permission, then the call's.
func (g *Gateway) callQuestions(call ProxyCall) []*question {
	own := &question{permission: call.Permission, policy: g.config.Service.Policy(), call: &structpb.Struct{Fields: map[string]*structpb.Value{
		"upstream": structpb.NewStringValue(call.Upstream.Name), "method": structpb.NewStringValue(call.Method),
	}}}
	if call.Skill != nil {
		own.permission, own.call.Fields["skill"] = call.Skill.Permission, structpb.NewStringValue(call.Skill.Remote)
	}
	var err error
	if own.arguments, err = jsonvalue.Parse(call.Arguments); err != nil {
		own.objection = fmt.Errorf("arguments %w", err)
	} else {
		own.objection = own.examine(call.Skill)
	}
	gate := g.gateQuestion(own)
	if gate == nil {
		return []*question{own}
	}
	if asksApproval(own.policy, gate.permission) {
		// The gateway's permission has no arguments of its own, and its approval must still be for this call alone. No schema
		// describes a call, so its sensitive values are masked here. A mask binds as well as the value does.
		shown := own.arguments
		if permission := own.policy.Permission(own.permission); permission != nil {
			shown = permission.Arguments.Shape.Mask(shown, g.config.Secrets.Hasher("masks").Sum)
		}
		gate.call = &structpb.Struct{Fields: maps.Clone(own.call.GetFields())}
		gate.call.Fields["arguments"] = structpb.NewStructValue(shown)
	}
	return []*question{gate, own}
}

func asksApproval(p *policy.Policy, name string) bool {
	permission := p.Permission(name)
	return permission != nil && len(permission.Approval.All) > 0
}

// gateQuestion returns the question of the gateway's own permission, or nil if a call needs no other than own.
func (g *Gateway) gateQuestion(own *question) *question {
	if gate := g.config.Permission; gate != "" && gate != own.permission {
		return &question{permission: gate, policy: own.policy, call: own.call}
	}
	return nil
}

// examine builds the question's data, and returns why its arguments could mislead a rule, if they could. skill may be nil.
func (q *question) examine(skill *upstream.Skill) error {
	permission := q.policy.Permission(q.permission)
	if permission == nil {
		return nil // The decision says so.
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
	if err := arguments.Examine(q.arguments, permission.ArgumentsRead, shape, inputs); err != nil || instance == nil {
		return err
	}
	if err := arguments.Examine(q.arguments, instance.Reads, shape, inputs); err != nil {
		return err
	}
	read, err := arguments.Read(q.arguments, instance.Reads, shape)
	if err == nil {
		q.data, err = instance.Build(read)
	}
	if problem := bounds.Problem(q.data, bounds.MaxNesting); problem != "" {
		return errors.New("arguments must give an instance within the limits, and this one " + problem)
	}
	return err
}

// questions returns what must be granted for a message to go to a skill: the gateway's own permission, then the skill's.
func (g *Gateway) questions(skill *upstream.Skill, req *a2a.SendMessageRequest) ([]*question, error) {
	if skill.Tool != nil {
		return g.toolQuestions(skill, req.Message)
	}
	own := &question{permission: skill.Permission, policy: g.config.Service.Policy()}
	var err error
	if own.arguments, err = pdpa2a.Arguments(req.Message); err != nil {
		return nil, err
	}
	if own.call, err = pdpa2a.Call(skill.Remote, req); err != nil {
		return nil, err
	}
	own.call.Fields["upstream"] = structpb.NewStringValue(skill.Upstream.Name)
	if problem := bounds.Problem(own.arguments, bounds.MaxNesting); problem != "" {
		return nil, invalid("arguments %s", problem)
	} else if problem := bounds.Problem(own.call, bounds.MaxNesting); problem != "" {
		return nil, invalid("the message %s", problem)
	}
	own.objection = own.examine(skill)
	if gate := g.gateQuestion(own); gate != nil {
		return []*question{gate, own}, nil
	}
	return []*question{own}, nil
}

// toolQuestions is questions for a message to an MCP tool, which is sent the message's data part and nothing else.
func (g *Gateway) toolQuestions(skill *upstream.Skill, message *a2a.Message) ([]*question, error) {
	text, err := upstream.ToolArguments(message)
	if err != nil {
		return nil, err
	}
	questions := g.callQuestions(ProxyCall{Upstream: skill.Upstream, Skill: skill, Method: "tools/call", Arguments: jsontext.Value(text)})
	// A2A carries every number as a float64, so a large one has already been rounded, and is not what the caller sent.
	own := questions[len(questions)-1]
	jsonvalue.Each(own.arguments, func(v *structpb.Value) {
		if digits := jsonvalue.Digits(v); digits != "" && digits != "-0" {
			err = invalid("arguments has a number beyond ±(2^53 − 1), which A2A does not carry exactly; send it as a string")
		}
	})
	return questions, err
}
