// Package webhooks tells other systems of each change to an approval: signed as Standard Webhooks specifies, or worded
// for Slack. It follows the approvals' event log, and leaves delivery to an outbox.
//
// A webhook's URL and secrets stay in memory. The store and the log know it by a random name.
package webhooks

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentpdp/agentpdp/internal/approvals"
	"github.com/agentpdp/agentpdp/internal/outbox"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
)

// Format is how events are put to a receiver.
type Format string

// The formats.
const (
	Standard Format = "standard"
	Slack    Format = "slack"
)

// Hook is one receiver. Its URL and Format together identify it.
type Hook struct {
	URL    string
	Format Format
	// Secrets each sign a Standard message.
	Secrets [][]byte
}

// Config is what a Notifier stands on. Every field is required.
type Config struct {
	Store     store.Store
	Secrets   *secret.Ring
	Approvals *approvals.Service
	// Now must be the real time, which receivers compare with their own.
	Now func() time.Time
	Log *slog.Logger
}

// Notifier is one replica's part in sending webhooks. It is safe for concurrent use.
type Notifier struct {
	config    Config
	queue     *outbox.Queue
	transport *http.Transport
	hooks     atomic.Pointer[[]*hook]
	// seen is the roster as last read.
	seen atomic.Pointer[roster]

	// syncing serialises changes to the roster, and guards served.
	syncing sync.Mutex
	// served holds the names of the subscriptions that this replica had a hook for when it last looked.
	served map[string]bool
}

// hook is a Hook in force.
type hook struct {
	Hook
	// label says where it is in the configuration.
	label string
	// ids identify it under each of the deployment's secrets, the current one first.
	ids []string
}

// New returns a Notifier for hooks, of which the new ones start from now. Nothing is sent until Run is called.
func New(ctx context.Context, config Config, hooks []Hook) *Notifier {
	n := &Notifier{config: config, transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 8, IdleConnTimeout: time.Minute,
		MaxResponseHeaderBytes: 64 << 10,
	}}
	n.hooks.Store(new([]*hook))
	n.seen.Store(new(roster))
	n.queue = outbox.New(outbox.Config{
		Store: config.Store, Space: store.State, Name: "webhooks", Secrets: config.Secrets,
		Send: n.send, Serves: n.serves, Now: config.Now, Log: config.Log,
	})
	n.Set(ctx, hooks)
	return n
}

// Set replaces the hooks. New ones start from now or, if the store is away, from its return. It waits for the
// store only when the list has changed.
func (n *Notifier) Set(ctx context.Context, hooks []Hook) {
	next, hasher := make([]*hook, len(hooks)), n.config.Secrets.Hasher("webhooks")
	for i, h := range hooks {
		next[i] = &hook{Hook: h, label: fmt.Sprintf("webhooks[%d]", i)}
		for _, sum := range hasher.Sums([]byte(string(h.Format) + " " + h.URL)) {
			next[i].ids = append(next[i].ids, fmt.Sprintf("%x", sum))
		}
	}
	if !slices.EqualFunc(*n.hooks.Swap(&next), next, func(a, b *hook) bool { return a.ids[0] == b.ids[0] }) {
		_ = n.sync(ctx, n.enrol) // Run tries again, and logs a failure.
	}
}

// Run queues events and delivers them, until ctx ends.
func (n *Notifier) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { n.queue.Run(ctx) })
	running.Go(func() { n.follow(ctx) })
	running.Wait()
	n.transport.CloseIdleConnections()
}

// hookFor returns nil if this replica's configuration lacks the subscription's hook.
func (n *Notifier) hookFor(s *subscription) *hook {
	return find(*n.hooks.Load(), func(h *hook) bool { return h.owns(s) })
}

// serves leaves a webhook to the replicas that have it. Any may drop the messages of one that has ended.
func (n *Notifier) serves(name string) bool {
	s := n.seen.Load().named(name)
	return s == nil || n.hookFor(s) != nil
}

func (n *Notifier) send(ctx context.Context, d outbox.Delivery) error {
	r, err := n.read(ctx)
	if err != nil {
		return err
	}
	s := r.named(d.Destination)
	if s == nil || s.Gone {
		return outbox.ErrDrop
	}
	h := n.hookFor(s)
	if h == nil {
		n.seen.Store(r)
		return errors.New("this replica's configuration lacks the webhook")
	}
	header, now := http.Header{"Content-Type": {"application/json"}, "User-Agent": {"agentpdp"}}, n.config.Now()
	if h.Format == Standard {
		sign(header, h.Secrets, "msg_"+d.ID, now, d.Payload)
	}
	err = outbox.Post(ctx, n.transport, h.URL, header, d.Payload, now)
	if errors.Is(err, outbox.ErrGone) {
		if err = n.disable(ctx, s.Name); err == nil {
			n.logGone(ctx, h)
			return outbox.ErrDrop
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", h.label, err)
	}
	return nil
}

func (n *Notifier) logGone(ctx context.Context, h *hook) {
	n.config.Log.ErrorContext(ctx, "a webhook answered 410, and is sent nothing more; change its url, or remove it and add it again",
		"webhook", h.label)
}
