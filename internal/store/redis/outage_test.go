package redis_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/store/redis"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func awaitService(t *testing.T, s store.Store) {
	t.Helper()
	testwait.For(t, "service to return", func() bool {
		return errors.Join(storetest.Calls(t.Context(), s, store.State)...) == nil
	})
}

// wantUnavailable makes more calls than there are connections.
func wantUnavailable(t *testing.T, s store.Store) {
	t.Helper()
	var callers sync.WaitGroup
	start := time.Now()
	check := func(errs ...error) {
		for _, err := range errs {
			if !errors.Is(err, store.ErrUnavailable) {
				t.Errorf("got %v, want ErrUnavailable", err)
			}
		}
	}
	callers.Go(func() { check(s.Ping(t.Context())) })
	for range 25 {
		callers.Go(func() { check(storetest.Calls(t.Context(), s, store.State)...) })
	}
	callers.Wait()
	// The margin is for a busy machine, and is too small to hide a second timeout.
	if took := time.Since(start); took > store.Timeout+time.Second {
		t.Errorf("the calls took %v", took)
	}
}

func TestKilledRedisIsUnavailableThenReturnsWithEveryCommit(t *testing.T) {
	eachDeployment(t, func(t *testing.T, r *storetest.Redis) {
		s := r.Open(t)
		watcher := s.Watch(t.Context(), "never notified")
		tx := spend()
		tx.Puts, tx.Appends = []store.Put{{Key: "k", Value: []byte("v")}}, []store.Append{{Log: "l", At: 1}}
		must(t, commit(t, s, tx))
		before, err := s.Get(t.Context(), store.State, "k")
		must(t, err)
		r.Kill()
		wantUnavailable(t, s)
		r.Restart()
		storetest.AwaitSignal(t, watcher)
		awaitService(t, s)
		wantSpent(t, s, 1)
		must(t, commit(t, s, store.Tx{
			Checks: []store.Check{{Key: "k", Version: before[0].Version}}, Appends: []store.Append{{Log: "l", At: 2}},
		}))
	})
}

func TestPausedRedisIsUnavailableThenReturns(t *testing.T) {
	eachDeployment(t, func(t *testing.T, r *storetest.Redis) {
		s := r.Open(t)
		must(t, commit(t, s, spend()))
		r.Pause()
		wantUnavailable(t, s)
		r.Resume()
		awaitService(t, s)
		wantSpent(t, s, 1)
	})
}

func TestFailoverKeepsCommitsAndSignals(t *testing.T) {
	test := func(t *testing.T, r *storetest.Redis, fail func()) {
		// The new master has no replica of its own.
		config := r.Config()
		config.MinReplicas = new(0)
		s := storetest.OpenRedis(t, config)
		missed := s.Watch(t.Context(), "never notified")
		must(t, commit(t, r.Open(t), spend()))
		fail()
		awaitService(t, s)
		storetest.AwaitSignal(t, missed)
		watcher := s.Watch(t.Context(), "spent")
		must(t, commit(t, s, spend()))
		storetest.AwaitSignal(t, watcher)
		wantSpent(t, s, 2)
	}
	for name, fail := range map[string]func(*storetest.Server){"killed": (*storetest.Server).Kill, "paused": (*storetest.Server).Pause} {
		t.Run("sentinel_"+name, func(t *testing.T) {
			t.Parallel()
			r := storetest.StartSentinel(t)
			test(t, r, func() { fail(r.Masters[0]) })
		})
		t.Run("cluster_"+name, func(t *testing.T) {
			t.Parallel()
			r := storetest.StartCluster(t)
			test(t, r, func() {
				fail(r.Masters[0])
				r.Replicas[0].Do("CLUSTER", "FAILOVER", "TAKEOVER")
			})
		})
	}
}

func TestCommitFollowsAMovedSlot(t *testing.T) {
	t.Parallel()
	r := storetest.StartCluster(t)
	s := r.Open(t)
	slot, owner := r.Masters[0].Do("CLUSTER", "KEYSLOT", "state"), r.Masters[1].Do("CLUSTER", "MYID")
	r.Masters[0].Do("DEL", "pdp:{state}:format") // Only an empty slot can be handed over outright.
	r.Masters[1].Do("CLUSTER", "SETSLOT", slot, "NODE", owner)
	r.Masters[0].Do("CLUSTER", "SETSLOT", slot, "NODE", owner)
	for _, replica := range r.Replicas {
		testwait.For(t, "the replicas to learn of the move", func() bool {
			return bytes.Contains(fmt.Append(nil, replica.Do("CLUSTER", "SLOTS")), fmt.Appendf(nil, "[%d %d ", slot, slot))
		})
	}
	must(t, commit(t, s, spend()))
	wantSpent(t, s, 1)
}

func TestReplicaShortfallIsUnavailableAndTheCommitStands(t *testing.T) {
	for name, start := range map[string]func(testing.TB) *storetest.Redis{"sentinel": storetest.StartSentinel, "cluster": storetest.StartCluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t)
			s := r.Open(t)
			must(t, commit(t, s, spend()))
			r.Replicas[0].Pause()
			wantError(t, commit(t, s, spend()), store.ErrUnavailable, "0 of 1 Redis replicas")
			wantSpent(t, s, 2)
			wantError(t, commit(t, s, store.Tx{}), store.ErrUnavailable, "0 of 1 Redis replicas")
			wantError(t, commit(t, s, store.Tx{Checks: []store.Check{{Key: "k", Version: 1}}}), store.ErrConflict, "")
			r.Replicas[0].Resume()
			awaitService(t, s)
			wantSpent(t, s, 2)
		})
	}
}

// lossyProxy forwards to a server, but while drop is set it hangs up in place of the answer to a commit.
func lossyProxy(t *testing.T, target string, drop *atomic.Bool) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	forward := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		server, err := new(net.Dialer).DialContext(t.Context(), "tcp", target)
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(server, client)
			_ = server.Close()
		}()
		for buffer := make([]byte, 1<<16); ; {
			n, err := server.Read(buffer)
			if err != nil || bytes.Contains(buffer[:n], []byte("$2\r\nok\r\n")) && drop.Load() {
				return
			}
			_, _ = client.Write(buffer[:n])
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go forward(client)
		}
	}()
	return listener.Addr().String()
}

func TestCommitWhoseAnswerIsLostIsNotSentAgain(t *testing.T) {
	test := func(t *testing.T, config redis.Config, drop *atomic.Bool) {
		s := storetest.OpenRedis(t, config)
		awaitService(t, s)
		drop.Store(true)
		wantError(t, commit(t, s, spend()), store.ErrUnavailable, "")
		wantSpent(t, s, 1)
	}
	t.Run("single", func(t *testing.T) {
		var drop atomic.Bool
		test(t, redis.Config{URL: "redis://" + lossyProxy(t, storetest.StartRedis(t).Masters[0].Addr(), &drop)}, &drop)
	})
	t.Run("cluster", func(t *testing.T) {
		var drop atomic.Bool
		node := storetest.StartRedis(t, "cluster-enabled yes", "cluster-port "+storetest.FreePort(t)).Masters[0]
		proxy := lossyProxy(t, node.Addr(), &drop)
		host, port, _ := net.SplitHostPort(proxy)
		node.Do("CONFIG", "SET", "cluster-announce-ip", host, "cluster-announce-port", port)
		node.Do("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
		testwait.For(t, "the cluster to be up", func() bool {
			return bytes.Contains(fmt.Append(nil, node.Do("CLUSTER", "INFO")), []byte("cluster_state:ok"))
		})
		test(t, redis.Config{URL: "redis://" + proxy, Cluster: true, MinReplicas: new(0)}, &drop)
	})
}
