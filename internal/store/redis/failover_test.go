package redis_test

import (
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/store/redis"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func TestReadsFollowKeysThatHaveMigrated(t *testing.T) {
	t.Parallel()
	r := storetest.StartCluster(t)
	s, ctx := r.Open(t), t.Context()
	tx := spend()
	tx.Puts, tx.Appends = []store.Put{{Key: "k", Value: []byte("v")}}, []store.Append{{Log: "l", Value: []byte("v")}}
	tx.Inserts = []store.Member{{Index: "i", Value: "m"}}
	must(t, commit(t, s, tx))

	from, to := r.Masters[0], r.Masters[1]
	slot, owner := from.Do("CLUSTER", "KEYSLOT", "state"), to.Do("CLUSTER", "MYID")
	to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", from.Do("CLUSTER", "MYID"))
	from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", owner)
	host, port, _ := net.SplitHostPort(to.Addr())
	for _, key := range from.Do("CLUSTER", "GETKEYSINSLOT", slot, 100).([]any) {
		from.Do("MIGRATE", host, port, key, 0, 10_000)
		must(t, s.Ping(ctx))
		wantSpent(t, s, 1)
		read := fmt.Sprint(s.Entries(ctx, store.State, "l", 1, 9)) + fmt.Sprint(s.Entries(ctx, store.State, "absent", 1, 9)) +
			fmt.Sprint(s.Extent(ctx, store.State, "l")) + fmt.Sprint(s.Members(ctx, store.State, store.Range{Index: "i", Limit: 9}))
		if read != "[{1 [118]}] <nil>[] <nil>{0 1} <nil>[[m]] <nil>" {
			t.Fatalf("after %s moved, read %s", key, read)
		}
	}
	wantError(t, commit(t, s, spend()), store.ErrUnavailable, "")
	to.Do("CLUSTER", "SETSLOT", slot, "NODE", owner)
	from.Do("CLUSTER", "SETSLOT", slot, "NODE", owner)
	awaitService(t, s)
	wantSpent(t, s, 1)
}

// startSentinelOf starts a sentinel that knows a master and its replicas.
func startSentinelOf(t *testing.T, master *storetest.Server, replicas int, config ...string) *storetest.Server {
	host, port, _ := net.SplitHostPort(master.Addr())
	for range replicas {
		storetest.StartRedis(t, "replicaof "+host+" "+port)
	}
	awaitReplicas(t, master, replicas)
	return storetest.StartServer(t, func(*storetest.Server) []string {
		return append([]string{
			fmt.Sprintf("sentinel monitor pdp %s %s 1", host, port), "sentinel down-after-milliseconds pdp 3000", "sentinel failover-timeout pdp 5000",
		}, config...)
	}, "--sentinel")
}

func TestASpareReplicaIsOnlyByChoiceAndKeepsCommitsGoingAfterAFailover(t *testing.T) {
	t.Parallel()
	master := storetest.StartRedis(t).Masters[0]
	sentinel := startSentinelOf(t, master, 2)
	testwait.For(t, "the sentinel", func() bool { return strings.Contains(fmt.Sprint(sentinel.Do("INFO", "sentinel")), "slaves=2") })
	config := redis.Config{URL: "redis://" + sentinel.Addr(), SentinelMaster: "pdp"}
	logged, err := tryOpen(t, config)
	if err != nil || strings.Count(logged, "min_replicas") != 1 || !strings.Contains(logged, "replicas=2") || strings.Contains(logged, "WARN") {
		t.Errorf("by default: error %v, log %q", err, logged)
	}
	for _, replicas := range []int{2, 1} {
		config.MinReplicas = &replicas
		var logged strings.Builder
		s, err := redis.Open(t.Context(), config, slog.New(slog.NewTextHandler(&logged, nil)))
		must(t, err)
		if must(t, s.Close()); strings.Contains(logged.String(), "lacks a spend") != (replicas == 1) {
			t.Errorf("with min_replicas %d the log is %q", replicas, logged.String())
		}
	}
	s := storetest.OpenRedis(t, config)
	awaitService(t, s)
	must(t, commit(t, s, spend()))
	master.Kill()
	awaitService(t, s)
	must(t, commit(t, s, spend()))
	wantSpent(t, s, 3)
}

func TestASentinelTakesItsOwnPassword(t *testing.T) {
	t.Parallel()
	sentinel := startSentinelOf(t, storetest.StartRedis(t, "user pdp on >for-the-master ~* &* +@all").Masters[0], 0, "requirepass for-the-sentinel")
	config := redis.Config{URL: "redis://pdp:for-the-master@" + sentinel.Addr(), SentinelMaster: "pdp", MinReplicas: new(0)}
	for password, reason := range map[string]string{"": "NOAUTH", "for-the-master": "WRONGPASS"} {
		config.SentinelPassword = password
		logged, err := tryOpen(t, config)
		wantError(t, err, store.ErrUnavailable, reason)
		if strings.Contains(err.Error()+logged, "for-the-") {
			t.Errorf("a password is in %v or %s", err, logged)
		}
	}
	config.SentinelPassword = "for-the-sentinel"
	_, err := tryOpen(t, config)
	must(t, err)
}
