package outbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testseed"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

const space store.Space = "tasks"

var errDown = errors.New("down")

type sender = func(context.Context, Delivery) error

func newQueue(s store.Store, send sender) *Queue {
	return New(Config{
		Store: s, Space: space, Name: "test", Secrets: secret.NewRing(secret.Secret{1}), Send: send, Now: time.Now,
		Log: slog.New(slog.DiscardHandler), FirstRetry: time.Millisecond,
	})
}

func run(t *testing.T, q *Queue) {
	var running sync.WaitGroup
	running.Go(func() { q.Run(t.Context()) })
	t.Cleanup(running.Wait)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func enqueue(t *testing.T, q *Queue, messages ...Message) (tx store.Tx) {
	t.Helper()
	for _, m := range messages {
		check(t, q.Enqueue(&tx, m))
	}
	_, err := q.config.Store.Commit(t.Context(), space, tx)
	check(t, err)
	return tx
}

// drained waits for an empty agenda, and checks that nothing is left of what the commits enqueued.
func drained(t *testing.T, q *Queue, commits ...store.Tx) {
	t.Helper()
	empty := func(index string) bool {
		found, err := q.config.Store.Members(t.Context(), space, store.Range{Index: index, Limit: 1})
		return err == nil && len(found[0]) == 0
	}
	testwait.For(t, "an empty agenda", func() bool { return empty(q.agenda) })
	for _, tx := range commits {
		for _, put := range tx.Puts {
			if left, err := q.config.Store.Get(t.Context(), space, put.Key); err != nil || left[0].Version != 0 {
				t.Fatalf("%s is left (%v)", put.Key, err)
			}
		}
		for _, m := range tx.Inserts {
			if !empty(m.Index) {
				t.Fatalf("%s is left", m.Index)
			}
		}
	}
}

func TestEachKeysMessagesArriveOnceAndInOrderDespiteFailures(t *testing.T) {
	storetest.Each(t, func(t *testing.T, a, b store.Store) {
		var mu sync.Mutex
		got, want, luck := map[string][]byte{}, map[string][]byte{}, rand.New(rand.NewPCG(testseed.Get(t), 1))
		send := func(_ context.Context, d Delivery) error {
			mu.Lock()
			defer mu.Unlock()
			if luck.IntN(3) == 0 {
				return errDown
			}
			line := fmt.Sprint(d.Destination, "/", d.Payload[0])
			got[line] = append(got[line], d.Payload[1])
			return nil
		}
		queues := []*Queue{newQueue(a, send), newQueue(b, send)}
		run(t, queues[0])
		run(t, queues[1])
		var commits []store.Tx
		for chunk, random := 0, rand.New(rand.NewPCG(testseed.Get(t), 2)); chunk < 15; chunk++ {
			var messages []Message
			for i := range 10 {
				destination, key, seq := fmt.Sprint(random.IntN(3)), byte(random.IntN(5)), byte(chunk*10+i)
				messages = append(messages, Message{destination, fmt.Sprint(key), uint64(seq), []byte{key, seq}})
				line := fmt.Sprint(destination, "/", key)
				want[line] = append(want[line], seq)
			}
			slices.Reverse(messages)
			commits = append(commits, enqueue(t, queues[chunk%2], messages...))
		}
		drained(t, queues[0], commits...)
		mu.Lock()
		defer mu.Unlock()
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("got %v\nwant %v", got, want)
		}
	})
}

func TestAStuckDestinationTakesOneSlotAndKeepsItsLease(t *testing.T) {
	storetest.Each(t, func(t *testing.T, a, b store.Store) {
		var stuck, others atomic.Int32
		send := func(_ context.Context, d Delivery) error {
			if d.Destination == "stuck" {
				stuck.Add(1)
				<-t.Context().Done()
			} else {
				others.Add(1)
			}
			return nil
		}
		q, other := newQueue(a, send), newQueue(b, send)
		for _, q := range []*Queue{q, other} {
			q.config.Slots, q.config.Lease = 2, 2*time.Second
			run(t, q)
		}
		enqueue(t, q, slices.Repeat([]Message{{Destination: "stuck"}}, 500)...)
		for i := range 10 {
			enqueue(t, q, Message{Destination: fmt.Sprint(i)})
		}
		testwait.For(t, "the others", func() bool { return others.Load() == 10 })
		versions := map[store.Version]bool{}
		testwait.For(t, "renewals beyond one lease", func() bool {
			held, err := a.Get(t.Context(), space, q.leaseKey("stuck"))
			check(t, err)
			versions[held[0].Version] = true
			return len(versions) > 5
		})
		if stuck.Load() != perTurn {
			t.Errorf("%d attempts are in flight, not %d", stuck.Load(), perTurn)
		}
	})
}

func TestALapsedLeaseIsTakenOverAndItsHolderCanChangeNothing(t *testing.T) {
	storetest.Each(t, func(t *testing.T, a, b store.Store) {
		var sent atomic.Int32
		dead, heir := newQueue(a, nil), newQueue(b, func(context.Context, Delivery) error { sent.Add(1); return nil })
		dead.config.Lease = 100 * time.Millisecond
		tx := enqueue(t, dead, Message{Destination: "d"})
		l, err := dead.acquire(t.Context(), "d", tx.Inserts[2:])
		check(t, err)
		run(t, heir)
		drained(t, heir, tx)
		if err := l.release(t.Context(), store.Tx{}); !errors.Is(err, store.ErrConflict) || sent.Load() != 1 {
			t.Errorf("sent %d times, and the late release gives %v", sent.Load(), err)
		}
	})
}

func TestAMessageIsGivenUpAfterADayAndItsFollowerGoes(t *testing.T) {
	var ahead atomic.Int64
	var last atomic.Pointer[Delivery]
	q := newQueue(storetest.Embedded(t), func(_ context.Context, d Delivery) error {
		if last.Store(&d); string(d.Payload) == "doomed" {
			return errDown
		}
		return nil
	})
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	check(t, err)
	defer log.Close()
	q.config.Log = slog.New(slog.NewTextHandler(log, nil))
	q.config.Now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	first := enqueue(t, q, Message{"d", "k", 1, []byte("doomed")})
	ahead.Store(int64(23 * time.Hour))
	second := enqueue(t, q, Message{"d", "k", 2, []byte("next")})
	run(t, q)
	testwait.For(t, "an attempt", func() bool { return last.Load() != nil })
	doomed := last.Load().ID
	ahead.Store(int64(25 * time.Hour))
	drained(t, q, first, second)
	text, err := os.ReadFile(log.Name())
	check(t, err)
	if string(last.Load().Payload) != "next" || !strings.Contains(string(text), `in a day" destination=d id=`+doomed) {
		t.Errorf("the last attempt is %s, and the log is:\n%s", last.Load().Payload, text)
	}
}

func TestABusyDestinationIsSentNothingUntilItsTime(t *testing.T) {
	const wait = 300 * time.Millisecond
	attempts := make(chan time.Time, 3)
	var count atomic.Int32
	q := newQueue(storetest.Embedded(t), func(context.Context, Delivery) error {
		if attempts <- time.Now(); count.Add(1) == 1 {
			return &BusyError{Wait: wait, Err: errDown}
		}
		return nil
	})
	run(t, q)
	enqueue(t, q, Message{Destination: "d"})
	refused := <-attempts
	drained(t, q, enqueue(t, q, Message{Destination: "d"}))
	if after := (<-attempts).Sub(refused); after < wait || count.Load() != 3 {
		t.Errorf("%d attempts, the second after %v", count.Load(), after)
	}
}

func TestPayloadsAreStoredEncryptedAndDroppedOnRequest(t *testing.T) {
	q := newQueue(storetest.Embedded(t), func(context.Context, Delivery) error { return ErrDrop })
	tx := enqueue(t, q, Message{Destination: "d", Payload: []byte("canary")})
	var r record
	check(t, store.Decode(tx.Puts[0].Value, &r))
	if len(r.Sealed) == 0 || bytes.Contains(r.Sealed, []byte("canary")) {
		t.Errorf("stored %q", r.Sealed)
	}
	run(t, q)
	drained(t, q, tx)
}

func TestBackOffDoublesToAnHourWithJitter(t *testing.T) {
	for failures, most := range map[int]time.Duration{1: time.Second, 4: 8 * time.Second, 13: time.Hour, 500: time.Hour} {
		seen := map[time.Duration]bool{}
		for range 20 {
			wait := backOff(time.Second, failures)
			if seen[wait] = true; wait > most || wait < most*3/4 {
				t.Errorf("after %d failures the wait is %v", failures, wait)
			}
		}
		if len(seen) == 1 {
			t.Errorf("after %d failures there is no jitter", failures)
		}
	}
}
