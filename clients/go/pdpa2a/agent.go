// Package pdpa2a guards an agent that is built on the official A2A SDK: see [Agent].
package pdpa2a

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acrypto"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"google.golang.org/protobuf/types/known/structpb"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/internal/guards/a2awire"
	"github.com/agentpdp/agentpdp/internal/guards/httpwire"
)

// Skill is one skill of an agent, with what guards it.
type Skill struct {
	pdp.Action
	// Executor runs only for a message to this skill that is granted, with its [pdp.Grant] in the context. The guard has
	// made the task by then, so a Task that it yields becomes updates to that one, and a Message completes it.
	Executor a2asrv.AgentExecutor
	// Restricted leaves the skill out of the public card.
	Restricted bool
	// Advertise, if set, puts the skill in the extended card or leaves it out, whatever the caller's access.
	Advertise *bool
}

// Config describes an agent to [Protect].
type Config struct {
	// Card is the agent's own, with every skill. The PDP adds the security schemes and scopes.
	Card *a2a.AgentCard
	// Skills has each skill of the card, by id.
	Skills map[string]Skill
	// Signer, if set, signs each card that is served.
	Signer *a2acrypto.Signer
	// Options are passed to [a2asrv.NewHandler]. Cluster mode is not supported: it would put callers' tokens in a queue.
	Options []a2asrv.RequestHandlerOption
}

// Agent is a guarded agent. Serve [Agent.CardHandler] and [Agent.Handler].
type Agent struct {
	guard    *pdp.Guard
	card     *structpb.Struct
	legacy   bool // The card offers 0.3.
	signer   *a2acrypto.Signer
	skills   map[string]Skill
	actions  map[string]pdp.Action
	guards   map[string]*pdp.SkillGuard
	requests *a2asrv.InterceptedHandler
	// deciding has the ids of the tasks whose message has not reached its skill.
	deciding sync.Map
}

// Protect returns an agent that decides on each message, and then runs the skill that it decided on.
func Protect(guard *pdp.Guard, config Config) (*Agent, error) {
	if config.Card == nil {
		return nil, errors.New("pdpa2a: Config.Card is missing")
	}
	card, err := pdp.Object(config.Card)
	if err != nil {
		return nil, err
	}
	a := &Agent{
		guard: guard, card: card, legacy: slices.ContainsFunc(config.Card.SupportedInterfaces, isLegacyInterface), signer: config.Signer,
		skills: maps.Clone(config.Skills), actions: map[string]pdp.Action{}, guards: map[string]*pdp.SkillGuard{},
	}
	for _, listed := range config.Card.Skills {
		skill := a.skills[listed.ID]
		if skill.Permission == "" || skill.Executor == nil {
			return nil, fmt.Errorf("pdpa2a: the card's skill %q needs a Permission and an Executor in Config.Skills", listed.ID)
		}
		a.actions[listed.ID] = skill.Action
		a.guards[listed.ID] = &pdp.SkillGuard{Permission: skill.Permission, Restricted: skill.Restricted, Advertise: skill.Advertise}
	}
	for id := range a.skills {
		if a.guards[id] == nil {
			return nil, fmt.Errorf("pdpa2a: the skill %q is not in the card; add it there, with Restricted to keep it from the public", id)
		}
	}
	handler := a2asrv.NewHandler(&executor{Agent: a}, slices.Concat(
		[]a2asrv.RequestHandlerOption{a2asrv.WithCallInterceptors(admission{a})},
		config.Options,
		[]a2asrv.RequestHandlerOption{a2asrv.WithExtendedAgentCardProducer(a2asrv.ExtendedAgentCardProducerFn(a.extendedCardOfCaller))},
	)...)
	var ok bool
	if a.requests, ok = handler.(*a2asrv.InterceptedHandler); !ok {
		return nil, fmt.Errorf("pdpa2a: this version of the A2A SDK is not supported: its handler is a %T", handler)
	}
	return a, nil
}

// RequestHandler is for serving another transport of the SDK. It is safe on its own, but gives a bad token as an A2A
// error and a missing scope as a rejected task.
func (a *Agent) RequestHandler() a2asrv.RequestHandler { return a.requests }

// Handler serves JSON-RPC in A2A 1.0 and 0.3, and answers 401, 403 for a missing scope, and 503 in HTTP.
func (a *Agent) Handler(options ...a2asrv.TransportOption) http.Handler {
	return httpwire.Challenge(a.guard, "", a.peek, a2awire.JSONRPCHandler(a.requests, options...))
}

func (a *Agent) peek(rpc httpwire.RPC) pdp.Attempt {
	req := a2awire.PeekMessage(rpc)
	if req == nil {
		return pdp.Attempt{}
	}
	id, _ := a2awire.SkillID(req, "") // An error gives no id.
	if id == "" && len(a.actions) == 1 {
		id = slices.Collect(maps.Keys(a.actions))[0]
	}
	arguments, err := a2awire.Arguments(req.Message)
	if action, known := a.actions[id]; known && err == nil {
		return pdp.Attempt{Action: action, Arguments: arguments}
	}
	return pdp.Attempt{}
}
