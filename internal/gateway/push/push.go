// Package push owns the gateway's push notifications. They are queued in the commit that changes their task, and each
// receiver gets a task's in order, at least once, unless whoever set it has been revoked.
package push

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"golang.org/x/net/http/httpguts"

	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/outbox"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
)

// Config holds a Sender's dependencies. Every field but AllowHosts is required.
type Config struct {
	Store   store.Store
	Secrets *secret.Ring
	// AllowHosts are the names and addresses, as a URL has them, that may be reached although they are not public.
	AllowHosts []string
	// Revoked is authorize.Service.Revoked. Only Run needs it.
	Revoked func(*identity.Token) (bool, error)
	Now     func() time.Time
	Log     *slog.Logger
}

// Sender is one replica's gateway.Pusher. It is safe for concurrent use.
type Sender struct {
	now       func() time.Time
	revoked   func(*identity.Token) (bool, error)
	queue     *outbox.Queue
	ledger    *tasks.Ledger
	guard     guard
	transport *http.Transport
}

const (
	// destinationsPerCaller bounds the delivery slots that one caller's receivers can fill, even if none of them answers.
	destinationsPerCaller = 4
	slots                 = 512
	// maxConfigBytes bounds a URL and its credentials, which every change to their task writes again.
	maxConfigBytes = 16 << 10
)

// New returns a Sender. Nothing is sent until Run is called.
func New(config Config) *Sender {
	s := &Sender{
		now: config.Now, revoked: config.Revoked,
		ledger: tasks.New(tasks.Config{Store: config.Store, Secrets: config.Secrets, Now: config.Now}),
		guard:  guard{allowed: config.AllowHosts, lookup: net.DefaultResolver.LookupNetIP, connect: (&net.Dialer{Timeout: 5 * time.Second}).DialContext},
	}
	// The transport uses no proxy, because a proxy would make connections that the guard does not check.
	s.transport = &http.Transport{
		DialContext: s.guard.dial, MaxIdleConns: 100, IdleConnTimeout: time.Minute, TLSHandshakeTimeout: 10 * time.Second, MaxResponseHeaderBytes: 64 << 10,
	}
	s.queue = outbox.New(outbox.Config{
		Store: config.Store, Space: tasks.Space, Name: "push", Secrets: config.Secrets, Send: s.send, Now: config.Now, Log: config.Log, Slots: slots,
	})
	return s
}

// Run delivers until ctx ends.
func (s *Sender) Run(ctx context.Context) {
	defer s.transport.CloseIdleConnections()
	s.queue.Run(ctx)
}

// Check refuses a configuration that could not, or may not, be sent to. A name is judged again whenever it is dialled.
func (s *Sender) Check(_ context.Context, config *a2a.PushConfig) error {
	target, err := url.Parse(config.URL)
	authorization := authorizationOf(config)
	switch {
	case err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Hostname() == "":
		err = errors.New("the url must be an absolute http or https URL")
	case len(config.URL)+len(config.Token)+len(authorization) > maxConfigBytes:
		err = fmt.Errorf("the url, token and credentials may have %d bytes in all", maxConfigBytes)
	case !httpguts.ValidHeaderFieldValue(config.Token + authorization):
		err = errors.New("the token and credentials must be fit for an HTTP header")
	case authorization != "" && !httpguts.ValidHeaderFieldName(config.Auth.Scheme):
		err = errors.New("credentials need a scheme, such as Bearer")
	default:
		err = s.guard.check(target.Hostname())
	}
	if err != nil {
		return fmt.Errorf("%w: push configuration: %w", a2a.ErrInvalidParams, err)
	}
	return nil
}

func authorizationOf(config *a2a.PushConfig) string {
	if config.Auth == nil || config.Auth.Credentials == "" {
		return ""
	}
	scheme := config.Auth.Scheme
	for _, usual := range []string{"Bearer", "Basic"} {
		if strings.EqualFold(scheme, usual) {
			scheme = usual
		}
	}
	return scheme + " " + config.Auth.Credentials
}

// notification is a queued notification. Its receiver is looked up for each attempt, so deleting that stops what is queued.
type notification struct {
	Task     a2a.TaskID `json:"task"`
	Receiver string     `json:"receiver"`
	// Body is the notification in A2A 1.0. If it is nil, the full task as of Batches is sent, as A2A 0.3 requires.
	Body    json.RawMessage `json:"body,omitempty"`
	Batches int             `json:"batches"`
}

// Announce queues the events for each of t's receivers. One that speaks 0.3 gets the task when its status changes.
func (s *Sender) Announce(tx *store.Tx, t *tasks.Task, events []a2a.Event) error {
	var bodies, whole []json.RawMessage
	for _, event := range events {
		switch event.(type) {
		case *a2a.Message:
			continue
		case *a2a.TaskStatusUpdateEvent:
			whole = []json.RawMessage{nil}
		}
		body, err := json.Marshal(a2a.StreamResponse{Event: event})
		if err != nil {
			return fmt.Errorf("encode a notification: %w", err)
		}
		bodies = append(bodies, body)
	}
	for _, receiver := range t.Push {
		own := bodies
		if receiver.Legacy {
			own = whole
		}
		for i, body := range own {
			payload, err := json.Marshal(notification{Task: t.ID, Receiver: receiver.ID, Body: body, Batches: t.Batches})
			if err == nil {
				err = s.queue.Enqueue(tx, outbox.Message{
					Destination: destinationOf(t.Owner, receiver.URL), Key: store.Name(string(t.ID), receiver.ID), Seq: uint64(t.Batches)<<32 | uint64(i), Payload: payload,
				})
			}
			if err != nil {
				return fmt.Errorf("queue a notification: %w", err)
			}
		}
	}
	return nil
}

// destinationOf returns the outbox destination for a caller's URL. It is stored and logged, so it hashes the caller and the
// host.
func destinationOf(owner tasks.Owner, target string) string {
	if parsed, err := url.Parse(target); err == nil {
		target = parsed.Host
	}
	caller := sha256.Sum256([]byte(store.Name("", owner.Tenant, owner.Subject, owner.Actor)))
	return fmt.Sprintf("%x/%d", caller[:16], sha256.Sum256([]byte(target))[0]%destinationsPerCaller)
}

func (s *Sender) send(ctx context.Context, d outbox.Delivery) error {
	var n notification
	if err := json.Unmarshal(d.Payload, &n); err != nil {
		return err
	}
	t, err := s.ledger.GetOne(ctx, n.Task)
	if err != nil {
		return err
	} else if t == nil {
		return outbox.ErrDrop
	}
	i := slices.IndexFunc(t.Push, func(r tasks.Receiver) bool { return r.ID == n.Receiver })
	if i < 0 {
		return outbox.ErrDrop
	}
	receiver := t.Push[i]
	if revoked, err := s.revoked(cmp.Or(receiver.SetBy.Token, t.Claims.Token)); err != nil {
		return err
	} else if revoked {
		return outbox.ErrDrop
	}
	if n.Body == nil {
		t.Batches = n.Batches
		n.Body, err = s.legacyBody(ctx, t)
		if err != nil {
			return err
		}
	}
	header := http.Header{"Content-Type": {"application/json"}}
	if receiver.Token != "" {
		// The Go SDK uses the first name, and the Python and JavaScript SDKs the second.
		header.Set("A2A-Notification-Token", receiver.Token)
		header.Set("X-A2A-Notification-Token", receiver.Token)
	}
	if authorization := authorizationOf(&receiver.PushConfig); authorization != "" {
		header.Set("Authorization", authorization)
	}
	err = outbox.Post(ctx, s.transport, receiver.URL, header, n.Body, s.now())
	switch {
	case errors.Is(err, outbox.ErrGone):
		return outbox.ErrDrop
	case err != nil:
		return fmt.Errorf("task %s: %w", t.ID, err)
	}
	return nil
}

func (s *Sender) legacyBody(ctx context.Context, t *tasks.Task) ([]byte, error) {
	view, err := s.ledger.Load(ctx, t)
	if err != nil {
		return nil, err
	}
	return json.Marshal(a2av0.FromV1Task(view.Snapshot(nil)))
}
