package mcpfront

import (
	"context"
	"slices"
	"sync"

	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
)

// calls holds the requests in flight on this replica that a notifications/cancelled could name. A client of the stateless
// revision cancels by closing its request, so its requests are not here.
type calls struct {
	mu      sync.Mutex
	running map[callKey][]*context.CancelFunc
}

// callKey is a request's id with its client's session or, if it has none, its token.
type callKey struct{ client, id string }

func (r *request) callKey(id []byte) callKey {
	if r.client.Session != "" {
		return callKey{r.client.Session, mcpwire.Key(id)}
	}
	return callKey{r.bearer, mcpwire.Key(id)}
}

// track lets the request be cancelled until done is called. isNew is false if its session already has a request with
// this id. Clients with no session can share a token, and so an id.
func (r *request) track() (done func(), isNew bool) {
	if r.client.Stateless() {
		return func() {}, true
	}
	c, key := &r.front.calls, r.callKey(r.id)
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.client.Session != "" && len(c.running[key]) > 0 {
		return nil, false
	}
	if c.running == nil {
		c.running = map[callKey][]*context.CancelFunc{}
	}
	ctx, cancel := context.WithCancel(r.ctx)
	r.ctx, c.running[key] = ctx, append(c.running[key], &cancel)
	forget := sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.running[key] = slices.DeleteFunc(c.running[key], func(other *context.CancelFunc) bool { return other == &cancel })
		if len(c.running[key]) == 0 {
			delete(c.running, key)
		}
	})
	// A client may use the id again as soon as it has the answer.
	r.reply.beforeEnd = forget
	return func() {
		forget()
		cancel()
	}, true
}

// cancelCall acts on a notifications/cancelled. If two clients share the token and the id, it does nothing, as there is
// no telling which call is meant.
func (r *request) cancelCall() {
	id := r.params.Get("requestId")
	c := &r.front.calls
	c.mu.Lock()
	matches := slices.Clone(c.running[r.callKey(id)])
	c.mu.Unlock()
	switch {
	case len(matches) == 1:
		(*matches[0])()
	case len(matches) == 0 && r.client.Session != "":
		// Another replica may have the call.
		r.place.EndTurn()
		r.eachServer(func(u *upstream.Upstream) { u.Server.Cancel(r.asCaller(u), &r.client, id) })
	}
}

// eachServer calls run for every MCP upstream concurrently, and waits for all of them.
func (r *request) eachServer(run func(*upstream.Upstream)) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, u := range r.front.edge.Catalogue().Upstreams {
		if u.Server != nil {
			running.Go(func() { run(u) })
		}
	}
}
