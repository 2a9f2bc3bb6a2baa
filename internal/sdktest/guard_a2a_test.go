package sdktest

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	legacy "github.com/a2aproject/a2a-go/a2a"
	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2acrypto"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/a2aproject/a2a-go/v2/a2asrv/taskstore"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/clients/go/pdpa2a"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/guards/a2awire"
	"github.com/agentpdp/agentpdp/internal/guards/httpwire"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// agent has skills that answer with their own name, or ask for input and echo the caller's metadata if told to.
func (g *guarded) agent(tb testing.TB, config pdpa2a.Config) *pdpa2a.Agent {
	config.Card = &a2a.AgentCard{Name: "Blog", Version: "1", SupportedInterfaces: pdpa2a.Interfaces("https://posts.example.com/a2a")}
	config.Skills = map[string]pdpa2a.Skill{}
	config.Options = append(config.Options, a2asrv.WithLogger(slog.New(slog.DiscardHandler)))
	for name, action := range g.actions {
		run := func(ctx context.Context, call *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
			return func(yield func(a2a.Event, error) bool) {
				g.runs.Add(1)
				if authorization, _ := call.ServiceParams.Get("Authorization"); strings.Join(authorization, "") != "" {
					tb.Error("the SDK still has the caller's token")
				}
				if pdp.GrantFrom(ctx).Arguments["ask"] == nil {
					yield(a2a.NewMessage(a2a.MessageRoleAgent, a2a.NewTextPart(name)), nil)
					return
				}
				task := a2a.NewSubmittedTask(call, call.Message)
				task.Status.State, task.Metadata = a2a.TaskStateInputRequired, call.Message.Metadata
				yield(task, nil)
			}
		}
		config.Card.Skills = append(config.Card.Skills, a2a.AgentSkill{ID: name, Name: name})
		config.Skills[name] = pdpa2a.Skill{Action: action, Executor: a2asrv.AgentExecutorFunc(run), Restricted: name == "refund"}
	}
	return must(pdpa2a.Protect(g.guard, config))
}

func a2aClient(url, token string, version a2a.ProtocolVersion) *a2aclient.Client {
	sender := &http.Client{Transport: bearer(token)}
	endpoint := &a2a.AgentInterface{URL: url, ProtocolBinding: a2a.TransportProtocolJSONRPC, ProtocolVersion: version}
	return must(a2aclient.NewFromEndpoints(context.Background(), []*a2a.AgentInterface{endpoint},
		a2aclient.WithJSONRPCTransport(sender), a2av0.WithJSONRPCTransport(a2av0.JSONRPCTransportConfig{Client: sender})))
}

func message(skill string, data ...any) *a2a.SendMessageRequest {
	m := a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart("Please."))
	for _, value := range data {
		m.Parts = append(m.Parts, a2a.NewDataPart(value))
	}
	if skill != "" {
		m.SetMeta("skillId", skill)
	}
	return &a2a.SendMessageRequest{Message: m}
}

func send(t *testing.T, client *a2aclient.Client, req *a2a.SendMessageRequest, want a2a.TaskState) *a2a.Task {
	t.Helper()
	res, err := client.SendMessage(t.Context(), req)
	task, _ := res.(*a2a.Task)
	if err != nil || task == nil || task.Status.State != want {
		t.Fatalf("got %s and %v, want a task that is %s", must(json.Marshal(res)), err, want)
	}
	return task
}

func awaitEnd(t *testing.T, client *a2aclient.Client, task *a2a.Task, want a2a.TaskState) {
	t.Helper()
	testwait.For(t, "the task to end", func() bool {
		task = must(client.GetTask(t.Context(), &a2a.GetTaskRequest{ID: task.ID}))
		return task.Status.State.Terminal()
	})
	if task.Status.State != want {
		t.Errorf("the task is %s, want %s", must(json.Marshal(task.Status)), want)
	}
}

func approvalOf(task *a2a.Task) string {
	return task.Status.Message.Parts[1].Data().(object)["approvalToken"].(string)
}

func TestATaskWaitsForApprovalInBothVersions(t *testing.T) {
	for _, version := range []a2a.ProtocolVersion{a2a.Version, a2av0.Version} {
		t.Run(string(version), func(t *testing.T) {
			g := newGuarded(t)
			ana := a2aClient(listen(t, g.agent(t, pdpa2a.Config{}).Handler()), g.token("ana", "member", allScopes), version)
			publish := func() *a2a.Task {
				return send(t, ana, message("publish", object{"postId": "p1"}), a2a.TaskStateAuthRequired)
			}

			task := publish()
			g.save("p1", "acme", "Changed")
			g.approve(approvalOf(task))
			awaitEnd(t, ana, task, a2a.TaskStateRejected)

			task = publish()
			must(ana.CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: task.ID}))
			awaitEnd(t, ana, task, a2a.TaskStateCanceled)
			approval := must(g.guard.Client.Approvals.GetApproval(t.Context(), &pdpv1.GetApprovalRequest{Token: approvalOf(task)})).GetApproval()
			if approval.GetState() != pdpv1.ApprovalState_APPROVAL_STATE_CANCELLED {
				t.Errorf("a cancelled task's approval is %s", approval.GetState())
			}
			g.wantRuns(t, 0)

			task = publish()
			g.down.Store(true)
			g.approve(approvalOf(task))
			testwait.For(t, "the guard to meet the outage", func() bool { return g.missed.Load() > 1 })
			g.down.Store(false)
			awaitEnd(t, ana, task, a2a.TaskStateCompleted)
			g.wantRuns(t, 1)
		})
	}
}

func TestAMessageRunsOneSkillOrNone(t *testing.T) {
	g := newGuarded(t)
	// With no middleware, the checks within are all that there is.
	url := listen(t, a2awire.JSONRPCHandler(g.agent(t, pdpa2a.Config{}).RequestHandler()))
	ana, reader, p1 := a2aClient(url, g.token("ana", "member", allScopes), a2a.Version), a2aClient(url, g.token("ana", "member", "post:read"), a2a.Version), object{"postId": "p1"}
	disagree := message("read", p1)
	disagree.SetMeta("kravn/skillId", "publish")
	nullPart := message("read", p1)
	nullPart.Message.Parts[0] = nil
	for name, req := range map[string]*a2a.SendMessageRequest{
		"ids that disagree": disagree, "no id and two skills": message("", p1), "an unknown skill": message("erase", p1),
		"two data parts": message("read", p1, p1), "a list as data": message("read", []any{p1}), "a null part": nullPart,
		"names that differ in case": message("read", object{"postId": "p1", "postid": "x1"}),
	} {
		if _, err := ana.SendMessage(t.Context(), req); !errors.Is(err, a2a.ErrInvalidParams) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := a2aClient(url, "forged", a2a.Version).SendMessage(t.Context(), message("read", p1)); !errors.Is(err, a2a.ErrUnauthenticated) {
		t.Errorf("a bad token: %v", err)
	}
	send(t, reader, message("publish", p1), a2a.TaskStateRejected)
	g.wantRuns(t, 0)

	first := message("", object{"postId": "p1", "ask": true})
	first.Message.SetMeta("agentpdp/skill", "publish")
	task := send(t, reader, first, a2a.TaskStateInputRequired)
	next := message("publish", p1)
	next.Message.TaskID = task.ID
	if _, err := ana.SendMessage(t.Context(), next); !errors.Is(err, a2a.ErrInvalidParams) {
		t.Errorf("a follow-up for another skill: %v", err)
	}
	next.Message.Metadata = nil
	if ran := send(t, ana, next, a2a.TaskStateCompleted).Status.Message.Parts[0].Text(); ran != "read" {
		t.Errorf("the follow-up ran %s", ran)
	}
}

func TestAStrangersTaskIsNotFoundEvenInAStoreThatShares(t *testing.T) {
	g, ctx := newGuarded(t), t.Context()
	shared := taskstore.NewInMemory(&taskstore.InMemoryStoreConfig{Authenticator: func(context.Context) (string, error) { return "all", nil }})
	url := listen(t, g.agent(t, pdpa2a.Config{Options: []a2asrv.RequestHandlerOption{a2asrv.WithTaskStore(shared)}}).Handler())
	ana, bob := a2aClient(url, g.token("ana", "member", allScopes), a2a.Version), a2aClient(url, g.token("bob", "member", allScopes), a2a.Version)
	id := send(t, ana, message("publish", object{"postId": "p1"}), a2a.TaskStateAuthRequired).ID

	followUp, errs := message("", object{"postId": "p1"}), map[string]error{}
	followUp.Message.TaskID = id
	_, errs["follow-up"] = bob.SendMessage(ctx, followUp)
	_, errs["get"] = bob.GetTask(ctx, &a2a.GetTaskRequest{ID: id})
	_, errs["cancel"] = bob.CancelTask(ctx, &a2a.CancelTaskRequest{ID: id})
	_, errs["push"] = bob.ListTaskPushConfigs(ctx, &a2a.ListTaskPushConfigRequest{TaskID: id})
	for _, errs["subscribe"] = range bob.SubscribeToTask(ctx, &a2a.SubscribeToTaskRequest{ID: id}) {
		break
	}
	for name, err := range errs {
		if !errors.Is(err, a2a.ErrTaskNotFound) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if his, hers := must(bob.ListTasks(ctx, &a2a.ListTasksRequest{})), must(ana.ListTasks(ctx, &a2a.ListTasksRequest{})); len(his.Tasks) != 0 || len(hers.Tasks) != 1 {
		t.Errorf("bob lists %d tasks and ana %d", len(his.Tasks), len(hers.Tasks))
	}
	must(ana.CancelTask(ctx, &a2a.CancelTaskRequest{ID: id}))
}

func TestAnAgentChallengesInHTTPAndAsksThePDPOnce(t *testing.T) {
	g := newGuarded(t)
	handler, reader := g.agent(t, pdpa2a.Config{}).Handler(), g.token("ana", "member", "post:read")
	for version, body := range map[string]string{
		"1.0": `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"messageId":"m","role":"ROLE_USER","metadata":{"skillId":"%s"},"parts":[{"data":{"postId":"p1"}}]}}}`,
		"":    `{"jsonrpc":"2.0","id":1,"method":"message/send","params":{"message":{"kind":"message","messageId":"m","role":"user","metadata":{"skillId":"%s"},"parts":[{"kind":"data","data":{"postId":"p1"}}]}}}`,
	} {
		res := ask(handler, "POST", "/", reader, fmt.Sprintf(body, "publish"), "A2A-Version", version)
		if res.Code != 403 || !strings.Contains(res.Header().Get("WWW-Authenticate"), `scope="post:publish"`) {
			t.Errorf("%q, a missing scope: %d %s", version, res.Code, res.Body)
		}
		g.calls.Store(0)
		res = ask(handler, "POST", "/", reader, fmt.Sprintf(body, "read"), "A2A-Version", version)
		if g.guard.Flush(); g.calls.Load() != 3 {
			t.Errorf("%q: %d RPCs, want a precheck, a decision and a report: %s", version, g.calls.Load(), res.Body)
		}
	}
	if none, large := ask(handler, "POST", "/", "", "{}"), ask(handler, "POST", "/", reader, strings.Repeat(" ", httpwire.MaxBodyBytes+1)); none.Code != 401 || large.Code != 413 {
		t.Errorf("no token is %d and a large body is %d", none.Code, large.Code)
	}
}

func TestCardsAreFilteredAndSigned(t *testing.T) {
	g := newGuarded(t)
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	agent := g.agent(t, pdpa2a.Config{Signer: must(a2acrypto.NewSigner(a2acrypto.SignerConfig{PrivateKey: key, KeyID: "k"}))})
	verifier := a2acrypto.NewVerifier(a2acrypto.VerifierConfig{
		KeyResolver: a2acrypto.KeyResolverFunc(func(context.Context, string) (crypto.PublicKey, error) { return key.Public(), nil }),
	})
	resolver, url := &agentcard.Resolver{Client: http.DefaultClient, Verifier: verifier}, listen(t, agent.CardHandler())
	for _, version := range []string{"", "0.3", "1.0"} {
		card := must(resolver.Resolve(t.Context(), url, agentcard.WithRequestHeader("A2A-Version", version)))
		if len(card.Skills) != 2 || len(card.Signatures) != 1 || len(card.Skills[0].SecurityRequirements) == 0 {
			t.Errorf("%q: the public card is %s", version, must(json.Marshal(card)))
		}
	}
	var old legacy.AgentCard
	body := ask(g.agent(t, pdpa2a.Config{}).CardHandler(), "GET", "/", "", "").Body.Bytes()
	if err := errors.Join(json.Unmarshal(body, &old), json.Unmarshal(body, &a2a.AgentCard{})); err != nil || old.URL == "" || len(old.Skills[0].Security) == 0 {
		t.Errorf("clients of both versions cannot use %s: %v", body, err)
	}
	sam := a2aClient(listen(t, agent.Handler()), g.token("sam", "support", allScopes), a2a.Version)
	card := must(sam.GetExtendedAgentCard(t.Context(), &a2a.GetExtendedAgentCardRequest{}))
	if err := verifier.Verify(t.Context(), must(json.Marshal(card)), &card.Signatures[0]); err != nil || len(card.Skills) != 1 || card.Skills[0].ID != "refund" {
		t.Errorf("the extended card has %v: %v", card.Skills, err)
	}
}

func TestASkillWithNoGuardIsRefusedAtTheStart(t *testing.T) {
	_, err := pdpa2a.Protect(&pdp.Guard{}, pdpa2a.Config{Card: &a2a.AgentCard{Skills: []a2a.AgentSkill{{ID: "erase"}}}})
	if err == nil || !strings.Contains(err.Error(), `"erase"`) {
		t.Errorf("the error is %v", err)
	}
}

func BenchmarkA2AMessage(b *testing.B) {
	g := newGuarded(b)
	bare := a2asrv.AgentExecutorFunc(func(_ context.Context, call *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
		return func(yield func(a2a.Event, error) bool) {
			_ = yield(a2a.NewSubmittedTask(call, call.Message), nil) && yield(a2a.NewStatusUpdateEvent(call, a2a.TaskStateCompleted, nil), nil)
		}
	})
	for name, handler := range map[string]http.Handler{
		"bare": a2awire.JSONRPCHandler(a2asrv.NewHandler(bare, a2asrv.WithLogger(slog.New(slog.DiscardHandler)))), "guarded": g.agent(b, pdpa2a.Config{}).Handler(),
	} {
		b.Run(name, func(b *testing.B) {
			ana := a2aClient(listen(b, handler), g.token("ana", "member", allScopes), a2a.Version)
			for b.Loop() {
				if task := must(ana.SendMessage(b.Context(), message("read", object{"postId": "p1"}))).(*a2a.Task); task.Status.State != a2a.TaskStateCompleted {
					b.Fatal(task.Status.State)
				}
			}
		})
	}
}
