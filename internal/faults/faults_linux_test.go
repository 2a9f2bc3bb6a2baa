package faults

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// shortRun is the number of rounds in `go test ./...`.
const shortRun = 2

var (
	rounds = flag.Int("rounds", shortRun, "rounds of two faults on each topology")
	seed   = flag.Uint64("seed", 1, "chooses the faults, their victims and their lengths, and the callers' moves")
)

func TestMain(m *testing.M) {
	logging.Disable() // The client library would report each question to a node that has been killed.
	m.Run()
}

// deal returns n of the items, each as often as the others, in a random order.
func deal[T any](random *rand.Rand, items []T, n int) (dealt []T) {
	for len(dealt) < n {
		for _, i := range random.Perm(len(items)) {
			dealt = append(dealt, items[i])
		}
	}
	return dealt[:n]
}

func TestPromisesHoldThroughFaults(t *testing.T) {
	t.Parallel()
	// The runs mostly wait, so all go at once, which t.Parallel would not allow on a small machine.
	var runs sync.WaitGroup
	defer runs.Wait()
	topologies := []struct {
		name  string
		start func(*testing.T) *topology
	}{
		{"single", startSingle},
		{"sentinel", func(t *testing.T) *topology { return startSentinel(t, 1) }},
		{"cluster", startCluster},
		{"two_replicas", func(t *testing.T) *topology { return startSentinel(t, 2) }},
	}
	if *rounds <= shortRun {
		topologies = topologies[:3]
	}
	for i, topology := range topologies {
		runs.Go(func() {
			t.Run(topology.name, func(t *testing.T) {
				w := startWorkload(startFleet(t, topology.start(t)), *seed, 1)
				w.judge(w.endure(rand.New(rand.NewPCG(*seed, uint64(i)))))
			})
		})
	}
}

// endure injects faults, two at a time: one in a replica and one in Redis. It returns how many there were of each kind.
func (w *workload) endure(random *rand.Rand) map[string]int {
	// The lengths are short of a call's time limit, past it, past an election and, in a long run, past a task's lease.
	lengths := []time.Duration{2 * time.Second, 4 * time.Second}
	if *rounds > shortRun {
		lengths = append(lengths, 300*time.Millisecond, time.Second, 3*time.Second, 11*time.Second)
	}
	inReplica, inRedis, lengths := deal(random, w.replicaFaults(), *rounds), deal(random, w.redisFaults(), *rounds), deal(random, lengths, *rounds)
	counts, recoveries := map[string]int{}, []time.Duration{}
	// However busy the machine, the first fault must find something to lose.
	testwait.For(w.t, "each kind of spend", func() bool { return w.saw(redeem, granted) && w.saw(charge, exceeded) && w.saw(list, revoked) })
	w.awaitService()
	for round := range *rounds {
		time.Sleep(time.Second + time.Duration(random.IntN(500))*time.Millisecond)
		masters := w.masters()
		w.t.Logf("%6.1fs: %s and %s for %s", time.Since(w.start).Seconds(), inReplica[round].name, inRedis[round].name, lengths[round])
		healReplica := inReplica[round].begin(random)
		time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
		healRedis := inRedis[round].begin(random)
		time.Sleep(lengths[round])
		healRedis()
		w.awaitHealth()
		whole := time.Now()
		healReplica()
		w.awaitService()
		recoveries = append(recoveries, time.Since(whole).Round(10*time.Millisecond))
		w.awaitHealth()
		counts[inReplica[round].name]++
		counts[inRedis[round].name]++
		if !slices.Equal(masters, w.masters()) {
			counts["rounds with a failover"]++
		}
	}
	slices.Sort(recoveries)
	w.t.Logf("service was back %s after Redis was whole, and %s at worst", recoveries[len(recoveries)/2], recoveries[len(recoveries)-1])
	return counts
}

// judge ends the run, logs what happened and fails the test for each broken promise.
func (w *workload) judge(counts map[string]int) {
	h := w.finish()
	counts["calls"], counts["records on the chain"] = len(h.calls), len(h.chain)
	for _, c := range h.calls {
		counts[fmt.Sprintf("calls: %s %.80s", c.verb, c.answer)]++
	}
	unrecorded := maps.Clone(h.revocations[0])
	for _, r := range h.chain {
		delete(unrecorded, r.GetRevocation().GetSubject())
	}
	counts["unconfirmed revocations in force with no record"] = len(unrecorded)
	for _, state := range h.tasks {
		counts["tasks "+state]++
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		w.t.Logf("%7d %s", counts[name], name)
	}
	if counts["tasks completed"] == 0 {
		w.t.Error("no task was completed")
	}
	if problems := h.problems(); len(problems) > 0 {
		w.t.Errorf("%d problems with seed %d; the first:", len(problems), *seed)
		for _, problem := range problems[:min(len(problems), 10)] {
			w.t.Error(problem)
		}
	}
}

func TestAFailoverThatLosesWritesIsCaught(t *testing.T) {
	t.Parallel()
	top := startSentinel(t, 1)
	top.settings += ", min_replicas: 0, allow_data_loss: true"
	w := &workload{recorder: newRecorder(startFleet(t, top))}
	w.awaitService()
	a, master := approval{subject: "ana"}, top.masterOf(store.State)
	testwait.For(t, "an approval", func() bool { return w.ask(0, &a).answer == pending && w.approve(0, a).answer != lost })
	spend := func() {
		testwait.For(t, "a redemption", func() bool { return w.redeem(1, a, "").answer != lost })
		for range budgetSize {
			testwait.For(t, "a charge", func() bool { return w.charge(2, "bo", "").answer != lost })
		}
	}
	heir := top.nodes[1-master.index]
	master.Do("SET", "fence", "passed")
	testwait.For(t, "the approval to be replicated", func() bool { return ask(heir.Server, "GET", "fence") == "passed" })

	// The master goes on taking writes that its replica never gets.
	top.network.cut("replication", func(r route) bool { return r.node == master.index && r.client == heir.source() })
	spend()
	master.Kill()
	testwait.For(t, "a failover", func() bool { return len(top.masters()) == 1 })
	w.awaitService()
	spend()

	h := &history{calls: w.calls, replicated: true}
	wantProblems(t, slices.Concat(h.linearizable(), h.spentOnce()), "is not linearizable", "was spent twice", "was overspent")
}
