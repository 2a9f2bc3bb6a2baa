package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/agentpdp/agentpdp/internal/testwait"
)

// workload is the callers of a fleet. Each kind starts its stories at a fixed rate, with a bound on those under way.
type workload struct {
	*recorder
	// stop returns when the last story has ended.
	stop func()

	known     sync.Mutex
	approvals []approval
	budgets   []string
	revoked   []string
}

// startWorkload makes about 100 calls a second for each unit of pace.
func startWorkload(f *fleet, seed uint64, pace int) *workload {
	ctx, cancel := context.WithCancel(context.Background())
	var stories sync.WaitGroup
	w := &workload{recorder: newRecorder(f), stop: func() { cancel(); stories.Wait() }}
	f.t.Cleanup(w.stop)
	for kind, story := range []struct {
		perSecond int
		tell      func(random *rand.Rand, name string)
	}{{20, w.listing}, {4, w.approving}, {3, w.charging}, {1, w.revoking}, {3, w.sending}, {5, w.revisiting}, {5, w.hurrying}} {
		stories.Go(func() {
			room, ticks := make(chan struct{}, 8*pace), time.Tick(time.Second/time.Duration(story.perSecond*pace))
			for n := uint64(0); ctx.Err() == nil; n++ {
				<-ticks
				room <- struct{}{}
				stories.Go(func() {
					defer func() { <-room }()
					story.tell(rand.New(rand.NewPCG(seed, n<<8|uint64(kind))), fmt.Sprintf("s%d-%d", kind, n))
				})
			}
		})
	}
	return w
}

// persist tries one replica after another while the answer is lost, well within the life of a receipt.
func persist(first int, try func(replica int) call) call {
	c := try(first)
	for i := 1; i < replicaCount && c.answer == lost; i++ {
		time.Sleep(200 * time.Millisecond)
		c = try(first + i)
	}
	return c
}

// race makes n spends at once. They have no request id and no retry, or an id each, or one id for each two.
func race(random *rand.Rand, n int, spend func(replica int, requestID string) call) {
	var racers sync.WaitGroup
	style, first := random.IntN(3), random.IntN(replicaCount)
	for i := range n {
		racers.Go(func() {
			if style == 0 {
				spend(first+i, "")
			} else {
				persist(first+i, func(replica int) call { return spend(replica, fmt.Sprint("request-", i/style)) })
			}
		})
	}
	racers.Wait()
}

func remember[T any](w *workload, all *[]T, item T) {
	w.known.Lock()
	defer w.known.Unlock()
	*all = append(*all, item)
}

// recent returns one of the last few items, which are those that a fault would lose.
func recent[T any](w *workload, random *rand.Rand, all *[]T) (item T, ok bool) {
	w.known.Lock()
	defer w.known.Unlock()
	if len(*all) == 0 {
		return item, false
	}
	return (*all)[len(*all)-1-random.IntN(min(len(*all), 12))], true
}

func (w *workload) listing(random *rand.Rand, subject string) {
	if target, ok := recent(w, random, &w.revoked); ok && random.IntN(2) == 0 {
		subject = target
	}
	w.list(random.IntN(replicaCount), subject)
}

func (w *workload) approving(random *rand.Rand, subject string) {
	a, first := approval{subject: subject}, random.IntN(replicaCount)
	if persist(first, func(replica int) call { return w.ask(replica, &a) }).answer != pending {
		return
	}
	var early sync.WaitGroup
	if random.IntN(3) == 0 {
		early.Go(func() { w.redeem(first+2, a, "") })
	}
	persist(first+1, func(replica int) call { return w.approve(replica, a) })
	time.Sleep(time.Duration(random.IntN(800)) * time.Millisecond) // So that a fault finds approvals unspent.
	race(random, 3, func(replica int, requestID string) call { return w.redeem(replica, a, requestID) })
	early.Wait()
	remember(w, &w.approvals, a)
}

func (w *workload) charging(random *rand.Rand, subject string) {
	race(random, budgetSize+random.IntN(3), func(replica int, requestID string) call { return w.charge(replica, subject, requestID) })
	remember(w, &w.budgets, subject)
}

// hurrying asks for more than the one rolling limit, which all subjects share, has room for.
func (w *workload) hurrying(random *rand.Rand, subject string) {
	w.decide(call{verb: hurry, key: subject, replica: random.IntN(replicaCount)}, subject, "doc.copy")
}

func (w *workload) revoking(random *rand.Rand, subject string) {
	remember(w, &w.revoked, subject)
	c := persist(random.IntN(replicaCount), func(replica int) call { return w.revoke(replica, subject) })
	w.list(c.replica, subject)
}

func (w *workload) sending(random *rand.Rand, message string) {
	caller := random.IntN(len(w.tokens))
	race(random, 1+random.IntN(2), func(replica int, _ string) call { return w.send(replica, caller, message) })
}

// revisiting spends again what has been spent, which is how a lost write shows.
func (w *workload) revisiting(random *rand.Rand, requestID string) {
	if a, ok := recent(w, random, &w.approvals); ok && random.IntN(2) == 0 {
		w.redeem(random.IntN(replicaCount), a, requestID)
	} else if subject, ok := recent(w, random, &w.budgets); ok {
		w.charge(random.IntN(replicaCount), subject, requestID)
	}
}

// awaitService waits until each replica has charged a budget and taken a task.
func (w *workload) awaitService() {
	w.t.Helper()
	for replica, m := range w.members {
		testwait.For(w.t, m.name+" to serve again", func() bool {
			name := fmt.Sprint("probe-", time.Since(w.start).Nanoseconds())
			return w.charge(replica, name, "").answer == granted && w.send(replica, 0, name).answer == done
		})
	}
}
