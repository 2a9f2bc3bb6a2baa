package server

import (
	"context"

	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/quota"
)

// admission bounds each caller's calls, and the memory of large requests.
type admission struct {
	calls, streams *quota.Quota
	room           *quota.Room
}

func newAdmission(limits quota.Limits) *admission {
	return &admission{calls: quota.New(limits.Calls), streams: quota.New(limits.Streams), room: quota.NewRoom(bounds.MaxRequestBytes)}
}

// Room returns the queue that bounds the memory of large requests, for the routes that are added with Handle.
func (s *Server) Room() *quota.Room { return s.admission.room }

// quotaHold is the quota and memory that one call holds.
type quotaHold struct {
	from   *admission
	caller *identity.Caller
	call   quota.Share
	place  quota.Place
}

// takeQuota counts a call against its caller's quota, until the result is closed. A long-lived call is a stream or a long-poll.
func (a *admission) takeQuota(caller *identity.Caller, longLived bool) (quotaHold, error) {
	q, setting := a.calls, "calls"
	if longLived {
		q, setting = a.streams, "streams"
	}
	tenant, name := namesOf(caller)
	share, ok := q.Take(1, tenant, name)
	if !ok {
		return quotaHold{}, fault.Overloaded.Errorf("too much is in flight: one credential may have %d (limits.%s); try again shortly", q.Each(), setting)
	}
	return quotaHold{from: a, caller: caller, call: share}, nil
}

// namesOf returns the names under which a caller's calls are counted.
func namesOf(caller *identity.Caller) (tenant, name string) {
	if caller.Person != nil {
		return caller.Person.Tenant, caller.Person.ID
	}
	return "@key", caller.Key
}

// acquire waits, first come first served, until a request of size bytes may be decoded.
func (p *quotaHold) acquire(ctx context.Context, size int) error {
	if size > bounds.MaxRequestBytes {
		return tooLarge()
	}
	tenant, name := namesOf(p.caller)
	place, ok := p.from.room.Enter(size, tenant, name)
	if !ok {
		return fault.Overloaded.Errorf("too many large requests are waiting: one credential may have %d MiB; try again shortly", p.from.room.Each()>>20)
	}
	p.place = place
	return p.place.AwaitTurn(ctx)
}

// release gives back what acquire took.
func (p *quotaHold) release() { p.place.Leave() }

func (p *quotaHold) close() {
	p.release()
	p.call.Release()
}

func tooLarge() error {
	return fault.ResourceExhausted.Errorf("the request is larger than the limit of %d MiB (%d bytes) after decompression",
		bounds.MaxRequestBytes>>20, bounds.MaxRequestBytes)
}
