package redis

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/agentpdp/agentpdp/internal/store"
)

// replicaWait is how long a commit waits for replicas. It leaves time within store.CallBudget to hear the answer.
const replicaWait = time.Second

//go:embed commit.lua
var commitSource string

// Commit implements store.Store.
func (s *Store) Commit(ctx context.Context, space store.Space, tx store.Tx) (store.Result, error) {
	if err := store.ValidateTx(space, tx); err != nil {
		return store.Result{}, err
	}
	script := s.growing
	if len(tx.Puts)+len(tx.Adds)+len(tx.Inserts)+len(tx.Appends) == 0 {
		script = s.shrinking
	}
	req := newRequest(s.keys(space), s.channel(), tx)
	var reply []any
	err := s.call(ctx, space, func(ctx context.Context, master *goredis.Client) error {
		needed, err := s.replicasNeeded(ctx, space, master)
		if err == nil {
			reply, err = s.send(ctx, master, script, req, needed)
		}
		return err
	})
	if err != nil {
		return store.Result{}, err
	}
	return outcome(reply)
}

// send runs the script once and, if it applied, waits for the needed replicas on the same connection.
func (s *Store) send(ctx context.Context, master *goredis.Client, script *goredis.Script, req *request, needed int) ([]any, error) {
	select {
	case s.committing <- struct{}{}:
		defer func() { <-s.committing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	conn := master.Conn()
	defer func() { _ = conn.Close() }()
	reply, err := script.Run(ctx, conn, req.keys, req.args...).Slice()
	switch {
	case err != nil:
		return nil, err
	case len(reply) == 0:
		return nil, errors.New("empty answer to a commit")
	case needed == 0 || reply[0] != "ok":
		return reply, nil
	}
	// The commit stands, so WAIT's error is kept only as text: it must not pass for a reason to resend.
	holders, err := conn.Do(ctx, "WAIT", needed, replicaWait.Milliseconds()).Int()
	if err != nil {
		return nil, errors.New("wait for Redis replicas: " + err.Error())
	}
	if holders < needed {
		return nil, s.shortfall(holders, needed)
	}
	return reply, nil
}

func outcome(reply []any) (store.Result, error) {
	counters, err := parseAll(reply[1:], parseCounter)
	switch {
	case err != nil:
		return store.Result{}, err
	case reply[0] == "conflict":
		return store.Result{}, store.ErrConflict
	case reply[0] == "full":
		return store.Result{}, store.ErrFull
	case reply[0] == "over":
		return store.Result{}, &store.OverError{Counters: counters}
	case reply[0] != "ok":
		return store.Result{}, store.ErrFormat
	case len(counters) == 0:
		return store.Result{}, nil
	default:
		return store.Result{Counters: counters}, nil
	}
}

// request is a Tx as commit.lua reads it: sections that each start with their length.
type request struct {
	keys []string
	args []any
}

func (r *request) key(keys ...string) *request {
	r.keys = append(r.keys, keys...)
	return r
}

func (r *request) arg(args ...any) { r.args = append(r.args, args...) }

func section[T any](r *request, items []T, write func(T)) {
	r.arg(len(items))
	for _, item := range items {
		write(item)
	}
}

func newRequest(k keys, channel string, tx store.Tx) *request {
	const base = 1e9 // BASE in commit.lua
	r := &request{}
	// A counted version could be given out again after a failover lost the count.
	r.arg(formatVersion(store.Version(max(rand.Uint64(), 1)))) //nolint:gosec // Unique, not secret.
	section(r, tx.Checks, func(c store.Check) { r.key(k.record(c.Key)).arg(formatVersion(c.Version)) })
	section(r, tx.Appends, func(a store.Append) { r.key(k.log(a.Log), k.extent(a.Log)).arg(a.At, a.Value) })
	section(r, tx.Caps, func(c store.Cap) { r.key(k.index(c.Index)).arg(bound(c.After, "-"), c.Max) })
	section(r, tx.Adds, func(a store.Add) {
		r.key(k.counter(a.Key)).arg(a.Delta/base, a.Delta%base, a.Max/base, a.Max%base, store.Millis(a.TTL))
	})
	section(r, tx.Sums, func(sum store.Sum) {
		section(r, sum.Keys, func(key string) { r.key(k.counter(key)) })
		r.arg(sum.Max/base, sum.Max%base)
	})
	section(r, tx.Puts, func(p store.Put) { r.key(k.record(p.Key)).arg(store.Millis(p.TTL), p.Tally, p.Value) })
	section(r, tx.Deletes, func(key string) { r.key(k.record(key)) })
	section(r, tx.Removes, func(m store.Member) { r.key(k.index(m.Index)).arg(m.Value) })
	section(r, tx.Inserts, func(m store.Member) { r.key(k.index(m.Index)).arg(m.Value) })
	section(r, tx.Trims, func(t store.Trim) { r.key(k.log(t.Log), k.extent(t.Log)).arg(t.Through) })
	r.key(k.barrier()).arg(channel)
	section(r, tx.Notify, func(topic string) { r.arg(topic) })
	return r
}

// formatVersion returns how a stored record starts, which for an absent one is with nothing.
func formatVersion(version store.Version) string {
	if version == 0 {
		return ""
	}
	return fmt.Sprintf("%016x", uint64(version))
}
