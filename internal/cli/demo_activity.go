package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/cenkalti/backoff/v7"

	pdp "github.com/agentpdp/agentpdp/clients/go"
)

// play makes real calls that leave a day of decisions, some requests for approval, and some gateway tasks.
func (s *demoSetup) play(ctx context.Context, url string, keys *starter) error {
	agent, err := pdp.New(url, keys.agentKey)
	if err != nil {
		return err
	}
	defer agent.Close()
	if err := s.playDay(ctx, agent); err != nil {
		return err
	}
	publish, refund := tourRequest("post.publish", "ana"), sampleRefund(1240, "A-20417")
	publish.Data = pdp.MustObject(map[string]any{"id": "ana-2", "orgId": "acme", "authorId": "ana", "locked": false, "title": "Spring prices"})
	refund.Arguments = pdp.MustObject(map[string]any{"amount": 1240, "order": "A-20417", "note": "The parcel arrived damaged twice."})
	for _, req := range []*pdp.Request{publish, sampleRefund(780, "A-20391"), refund} {
		if _, err := agent.Decide(ctx, req); err != nil {
			return err
		}
	}
	return errors.Join(
		s.sendTask(ctx, url, "ana", "writer-bot", "Summarise this week's reviews."),
		s.sendTask(ctx, url, "bob", "planner", "Which market should we try next?"),
	)
}

// playDay asks for ordinary things, with the server's clock set back.
func (s *demoSetup) playDay(ctx context.Context, agent *pdp.Client) error {
	defer s.setBack.Store(0)
	random := rand.New(rand.NewPCG(1, 2))
	for back := 23 * time.Hour; back > 0; back -= time.Hour / 2 {
		s.setBack.Store(int64(back))
		for range 3 + random.IntN(5) + int(7*(1+math.Cos(back.Hours()/3.5))) {
			if _, err := agent.Decide(ctx, sampleRequest(random)); err != nil {
				return err
			}
		}
	}
	return nil
}

func sampleRequest(random *rand.Rand) *pdp.Request {
	req := tourRequest("post.read", "ana")
	switch n := random.IntN(100); {
	case n < 35:
		req.Subject.Id, req.Actor.Id = "bob", "reader-bot"
	case n < 58:
	case n < 82:
		req.Permission = "post.update"
	case n < 88:
		req = tourRequest("post.update", "bob")
	case n < 91:
		req.Permission, req.Actor.Id = "post.update", "reader-bot"
	case n < 93:
		req.Permission, req.Delegation.Scopes = "post.publish", []string{"post:read"}
	default:
		req = sampleRefund(20+random.IntN(140), fmt.Sprintf("A-%d", 20000+random.IntN(300)))
	}
	return req
}

func sampleRefund(amount int, order string) *pdp.Request {
	return &pdp.Request{
		Subject:    &pdp.Subject{Id: "bob", Tenant: "acme", Roles: []string{"support"}},
		Actor:      &pdp.Actor{Id: "billing-bot"},
		Delegation: &pdp.Delegation{Scopes: []string{"refund:create"}, Chain: []*pdp.Hop{{Actor: &pdp.Actor{Id: "helpdesk"}}}},
		Permission: "refund.create",
		Arguments:  pdp.MustObject(map[string]any{"amount": amount, "order": order}),
	}
}

func (s *demoSetup) sendTask(ctx context.Context, url, person, agent, text string) error {
	token, err := s.token(person, agent)
	if err != nil {
		return err
	}
	client, err := a2aclient.NewFromEndpoints(ctx, []*a2a.AgentInterface{a2a.NewAgentInterface(url+"/a2a", a2a.TransportProtocolJSONRPC)})
	if err != nil {
		return err
	}
	ctx = a2aclient.AttachServiceParams(ctx, a2aclient.ServiceParams{"Authorization": {"Bearer " + token}})
	req := &a2a.SendMessageRequest{Message: a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart(text))}
	// The gateway may not have read the agent's card yet.
	_, err = backoff.Retry(ctx, func() (a2a.SendMessageResult, error) { return client.SendMessage(ctx, req) }, backoff.WithMaxTries(4))
	return errors.Join(err, client.Destroy())
}
