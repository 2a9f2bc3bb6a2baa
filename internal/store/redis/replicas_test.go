package redis_test

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/store/redis"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// openLogged returns a store, and a function that waits until its log has a text.
func openLogged(t *testing.T, config redis.Config) (store.Store, func(string)) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	s, err := redis.Open(t.Context(), config, slog.New(slog.NewTextHandler(log, nil)))
	must(t, err)
	t.Cleanup(func() {
		must(t, s.Close())
		must(t, log.Close())
	})
	return s, func(text string) {
		testwait.For(t, "the log to say "+text, func() bool {
			logged, _ := os.ReadFile(log.Name())
			return strings.Contains(string(logged), text)
		})
	}
}

func awaitReplicas(t *testing.T, master *storetest.Server, n int) {
	testwait.For(t, "the replicas", func() bool {
		return strings.Count(fmt.Sprint(master.Do("INFO", "replication")), "state=online") == n
	})
}

func TestAReplicaThatJoinsIsWaitedForEvenOnceItHasLeft(t *testing.T) {
	t.Parallel()
	r := storetest.StartSentinel(t)
	s, awaitLog := openLogged(t, r.Config())
	awaitLog("replicas=1")
	host, port, _ := net.SplitHostPort(r.Masters[0].Addr())
	late := storetest.StartRedis(t, "replicaof "+host+" "+port).Masters[0]
	awaitLog("replicas=2")
	awaitService(t, s)

	// It is promoted, and the old master still has a replica to confirm with.
	late.Do("REPLICAOF", "NO", "ONE")
	awaitReplicas(t, r.Masters[0], 1)
	for range 2 { // Each takes a second, so the master has been counted again.
		wantError(t, commit(t, s, spend()), store.ErrUnavailable, "1 of 2 Redis replicas")
	}
	chosen := r.Config()
	chosen.MinReplicas = new(2)
	wantError(t, commit(t, storetest.OpenRedis(t, chosen), spend()), store.ErrUnavailable, "min_replicas is 2")
	must(t, commit(t, r.Open(t), spend()))
}

func TestEachMasterOfAClusterWaitsForItsOwnReplicas(t *testing.T) {
	t.Parallel()
	r := storetest.StartCluster(t)
	third := storetest.StartServer(t, func(s *storetest.Server) []string {
		return storetest.Durable("cluster-enabled yes", "cluster-port "+s.BusPort())
	})
	host, port, _ := net.SplitHostPort(r.Masters[1].Addr())
	third.Do("CLUSTER", "MEET", host, port, r.Masters[1].BusPort())
	id := fmt.Sprint(r.Masters[1].Do("CLUSTER", "MYID"))
	testwait.For(t, "the node to join", func() bool { return strings.Contains(fmt.Sprint(third.Do("CLUSTER", "NODES")), id) })
	third.Do("CLUSTER", "REPLICATE", id)
	awaitReplicas(t, r.Masters[1], 2)

	half := func(space store.Space) int64 { return third.Do("CLUSTER", "KEYSLOT", string(space)).(int64) / 8192 }
	other := store.Space("a")
	for half(other) == half(store.State) {
		other += "a"
	}
	s := r.Open(t)
	commitOther := func() error {
		_, err := s.Commit(t.Context(), other, spend())
		return err
	}
	testwait.For(t, "both replicas to confirm", func() bool { return commitOther() == nil })
	third.Kill()
	wantError(t, commitOther(), store.ErrUnavailable, "1 of 2 Redis replicas")
	must(t, commit(t, s, spend()))
}
