package upstream

import (
	"context"
	"crypto"
	"errors"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"

	"github.com/agentpdp/agentpdp/internal/guards/a2awire"
	"github.com/agentpdp/agentpdp/internal/sleep"
)

// The waits between looks at a task whose agent does not stream.
const (
	firstPoll   = 20 * time.Millisecond
	slowestPoll = 2 * time.Second
)

// errReaderStopped ends a call whose reader wants no more events.
var errReaderStopped = errors.New("the reader has left")

// a2aAgent is an A2A upstream.
type a2aAgent struct {
	link *link
	// keys is nil unless the card must be signed.
	keys []crypto.PublicKey
	// peer is nil until a card has been read.
	peer atomic.Pointer[peer]
}

// peer is an agent as one of its cards describes it.
type peer struct {
	client  *a2aclient.Client
	streams bool
	timeout time.Duration
}

func newA2AAgent(l *link, cardKey string) (a *a2aAgent, err error) {
	a = (&a2aAgent{link: l})
	if cardKey != "" {
		a.keys, err = parseCardKeys([]byte(cardKey))
	}
	return a, err
}

// useOffer points later calls at the endpoint in the offer.
func (a *a2aAgent) useOffer(ctx context.Context, offer *Offer) error {
	web, legacy := a.link.client, *a.link.client
	legacy.Transport = jsonToEventStream{a.link}
	client, err := a2aclient.NewFromEndpoints(ctx, []*a2a.AgentInterface{offer.Endpoint},
		a2aclient.WithDefaultsDisabled(), a2aclient.WithConfig(a2aclient.Config{DisableTenantPropagation: true}),
		a2aclient.WithJSONRPCTransport(web), a2av0.WithJSONRPCTransport(a2av0.JSONRPCTransportConfig{Client: &legacy}),
		a2aclient.WithRESTTransport(web), a2av0.WithRESTTransport(a2av0.RESTTransportConfig{Client: web}))
	if err == nil {
		a.peer.Store(&peer{client: client, streams: offer.Streaming, timeout: a.link.timeout})
	}
	return err
}

// do runs one call, and translates its error.
func (a *a2aAgent) do(ctx context.Context, run func(context.Context, *peer) error) error {
	p := a.peer.Load()
	if p == nil {
		return &Error{Message: "the upstream's card has not been read yet", Retryable: true}
	}
	ctx, call := trackCall(ctx)
	return call.failure(ctx, recoverPanic(func() error { return run(ctx, p) }))
}

// emitter passes an event on, unless it is malformed or the reader has left.
type emitter func(a2a.Event) error

func (a *a2aAgent) events(ctx context.Context, run func(context.Context, *peer, emitter) error) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		var yielding bool
		err := a.do(ctx, func(ctx context.Context, p *peer) error {
			return run(ctx, p, func(event a2a.Event) error {
				if !wellFormed(event) {
					return errors.New("an event has a null where a value belongs")
				}
				yielding = true
				more := yield(event, nil)
				yielding = false
				if !more {
					yield = nil
					return errReaderStopped
				}
				return nil
			})
		})
		if yielding {
			panic(errors.Unwrap(err)) // The panic came from the reader's loop body, not from the SDK.
		}
		if err != nil && yield != nil {
			yield(nil, err)
		}
	}
}

func (a *a2aAgent) Send(ctx context.Context, skill string, req *a2a.SendMessageRequest) iter.Seq2[a2a.Event, error] {
	return a.events(ctx, func(ctx context.Context, p *peer, emit emitter) error {
		out := requestForSkill(req, skill)
		if p.streams {
			return p.stream(ctx, out, emit)
		}
		// A follow-up blocks. Its task's id is known already, and an early answer could show the task still waiting for
		// input, which cannot be told from a second question.
		out.Config.ReturnImmediately = out.Message.TaskID == ""
		result, err := p.client.SendMessage(ctx, out)
		if err == nil {
			err = emit(result)
		}
		if task, ok := result.(*a2a.Task); ok && err == nil {
			return p.poll(ctx, task.ID, task, emit)
		}
		return err
	})
}

// requestForSkill copies req with only the skill id that was decided, and without the caller's webhook or tenant.
func requestForSkill(req *a2a.SendMessageRequest, skill string) *a2a.SendMessageRequest {
	without := func(metadata map[string]any) map[string]any {
		metadata = maps.Clone(metadata)
		maps.DeleteFunc(metadata, func(key string, _ any) bool { return namesSkill(key) })
		return metadata
	}
	message := *req.Message
	message.Metadata = without(message.Metadata)
	message.SetMeta(a2awire.SkillKeys()[0], skill)
	out := &a2a.SendMessageRequest{Message: &message, Metadata: without(req.Metadata), Config: &a2a.SendMessageConfig{}}
	if req.Config != nil {
		out.Config.AcceptedOutputModes = req.Config.AcceptedOutputModes
	}
	return out
}

// namesSkill reports whether a metadata key selects a skill. It ignores case, as some decoders do.
func namesSkill(key string) bool {
	return slices.ContainsFunc(a2awire.SkillKeys(), func(known string) bool { return strings.EqualFold(key, known) })
}

func (p *peer) stream(ctx context.Context, req *a2a.SendMessageRequest, emit emitter) error {
	answered := false
	for event, err := range p.client.SendStreamingMessage(ctx, req) {
		if err == nil {
			err = emit(event)
		}
		answered = true
		if err != nil || stateOf(event).Terminal() {
			return err
		}
	}
	if !answered {
		return unreachable(errors.New("the stream ended before its first event"))
	}
	return nil
}

func (a *a2aAgent) Follow(ctx context.Context, id a2a.TaskID) iter.Seq2[a2a.Event, error] {
	return a.events(ctx, func(ctx context.Context, p *peer, emit emitter) error {
		task, err := p.get(ctx, id)
		if err == nil {
			err = emit(task)
		}
		if err != nil || isEndedOrWaiting(task) {
			return err
		}
		if p.streams {
			if done, err := p.subscribe(ctx, id, emit); done {
				return err
			}
		}
		return p.poll(ctx, id, task, emit)
	})
}

// subscribe passes a task's changes on. Unless it is done, polling must finish the job: the task may have ended just
// before, the stream may have broken, or it did not begin with the task, so that changes may have been missed.
func (p *peer) subscribe(ctx context.Context, id a2a.TaskID, emit emitter) (done bool, err error) {
	begun := false
	for event, err := range p.client.SubscribeToTask(ctx, &a2a.SubscribeToTaskRequest{ID: id}) {
		if _, whole := event.(*a2a.Task); err != nil || !begun && !whole {
			break
		}
		begun = true
		if err := emit(event); err != nil || isEndedOrWaiting(event) {
			return true, err
		}
	}
	return false, nil
}

// poll passes on the whole task each time that it differs from last.
func (p *peer) poll(ctx context.Context, id a2a.TaskID, last *a2a.Task, emit emitter) error {
	for wait := firstPoll; !isEndedOrWaiting(last); wait = min(wait*3/2, slowestPoll) {
		if err := sleep.For(ctx, wait); err != nil {
			return err
		}
		task, err := p.get(ctx, id)
		if err == nil && !reflect.DeepEqual(task, last) {
			err = emit(task)
		}
		last = task
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *peer) get(ctx context.Context, id a2a.TaskID) (*a2a.Task, error) {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	return p.client.GetTask(ctx, &a2a.GetTaskRequest{ID: id})
}

func (a *a2aAgent) Cancel(ctx context.Context, id a2a.TaskID) error {
	err := a.cancel(ctx, id)
	failed, ok := errors.AsType[*Error](err)
	refused := ok && !failed.Retryable && !errors.Is(err, a2a.ErrTaskNotFound) && !errors.Is(err, a2a.ErrTaskNotCancelable)
	if !refused || !a.link.perCaller() || ctx.Value(operatorKey{}) == nil {
		return err
	}
	// An upstream that shows a task only to its owner answers the gateway with "not found", which does not mean that it has
	// ended.
	if again := a.cancel(asGateway(ctx), id); !errors.Is(again, a2a.ErrTaskNotFound) {
		return again
	}
	return err
}

func (a *a2aAgent) cancel(ctx context.Context, id a2a.TaskID) error {
	return a.do(ctx, func(ctx context.Context, p *peer) error {
		ctx, cancel := context.WithTimeout(ctx, p.timeout)
		defer cancel()
		_, err := p.client.CancelTask(ctx, &a2a.CancelTaskRequest{ID: id})
		return err
	})
}
