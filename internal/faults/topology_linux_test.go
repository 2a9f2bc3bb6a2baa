package faults

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// spaces are the parts of the store. On the cluster each starts on a master of its own.
var spaces = []store.Space{store.State, audit.Space, tasks.Space}

// node is a Redis server that everyone else knows by its proxies.
type node struct {
	*storetest.Server
	index      int
	front, bus proxy
}

// source is the loopback address from which the node dials its peers.
func (n *node) source() string { return fmt.Sprint("127.0.0.", 10+n.index) }

// ask returns a server's answer as text, or nothing if it gives none.
func ask(s *storetest.Server, args ...any) string {
	client := goredis.NewClient(&goredis.Options{Addr: s.Addr(), Protocol: 2, MaxRetries: -1, DialerRetries: 1, DisableIdentity: true})
	defer client.Close()
	reply, err := client.Do(context.Background(), args...).Result()
	if err != nil {
		return ""
	}
	return fmt.Sprint(reply)
}

// topology is a running Redis deployment.
type topology struct {
	t         *testing.T
	network   *network
	nodes     []*node
	sentinels []*storetest.Server
	cluster   bool
	// settings is the inside of the configuration's redis section, for the user replica-0.
	settings string
}

const redisURL = `url: "redis://replica-0:password@%s"`

func (top *topology) addNode(config ...string) *node {
	n := &node{index: len(top.nodes), front: newProxy(top.t), bus: newProxy(top.t)}
	n.Server = storetest.StartServer(top.t, func(s *storetest.Server) []string {
		lines := append(storetest.Durable(config...), "bind-source-addr "+n.source(),
			"replica-announce-ip 127.0.0.1", "replica-announce-port "+n.front.port())
		for i := range replicaCount {
			lines = append(lines, fmt.Sprintf("user replica-%d on >password ~* &* +@all", i))
		}
		if top.cluster {
			lines = append(lines, "cluster-enabled yes", "cluster-node-timeout 1500", "cluster-port "+s.BusPort(),
				"cluster-announce-ip 127.0.0.1", "cluster-announce-port "+n.front.port(), "cluster-announce-bus-port "+n.bus.port(),
				"cluster-allow-replica-migration no", "cluster-replica-validity-factor 0")
		}
		return lines
	})
	top.network.serve(n.front, n.index, n.Addr())
	top.network.serve(n.bus, n.index, "127.0.0.1:"+n.BusPort())
	top.nodes = append(top.nodes, n)
	return n
}

func startSingle(t *testing.T) *topology {
	top := &topology{t: t, network: newNetwork(t)}
	top.settings = fmt.Sprintf(redisURL, top.addNode().front.Addr())
	return top
}

// startSentinel starts a master, its replicas and three sentinels.
func startSentinel(t *testing.T, replicas int) *topology {
	top := &topology{t: t, network: newNetwork(t)}
	master := top.addNode()
	for range replicas {
		top.addNode("replicaof 127.0.0.1 " + master.front.port())
	}
	for range 3 {
		sentinel := storetest.StartServer(t, func(*storetest.Server) []string {
			return []string{
				"sentinel monitor pdp 127.0.0.1 " + master.front.port() + " 2",
				"sentinel down-after-milliseconds pdp 1000", "sentinel failover-timeout pdp 2000",
			}
		}, "--sentinel")
		hasten(sentinel)
		top.sentinels = append(top.sentinels, sentinel)
	}
	top.settings = fmt.Sprintf(redisURL+`, sentinel_master: pdp, addrs: [%q, %q]`, top.sentinels[0].Addr(), top.sentinels[1].Addr(), top.sentinels[2].Addr())
	top.awaitHealth()
	return top
}

// hasten shortens a sentinel's timers, with which it would take twenty seconds to demote a master that has returned.
func hasten(sentinel *storetest.Server) {
	sentinel.Do("SENTINEL", "DEBUG", "info-period", 500, "ping-period", 250, "publish-period", 300, "tilt-period", 1000)
}

// startCluster starts three masters with a replica each.
func startCluster(t *testing.T) *topology {
	top := &topology{t: t, network: newNetwork(t), cluster: true}
	for range 2 * len(spaces) {
		top.addNode()
	}
	masters, rest := top.nodes[:len(spaces)], []any{"CLUSTER", "ADDSLOTS"}
	owners := map[int64]*node{}
	for i, space := range spaces {
		owners[top.slot(space)] = masters[i]
		masters[i].Do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
	}
	for slot := range int64(16384) {
		if owner := owners[slot]; owner != nil {
			owner.Do("CLUSTER", "ADDSLOTS", slot)
		} else {
			rest = append(rest, slot)
		}
	}
	masters[0].Do(rest...)
	var addrs []string
	for i, n := range top.nodes {
		for _, other := range top.nodes[:i] {
			n.Do("CLUSTER", "MEET", "127.0.0.1", other.front.port(), other.bus.port())
		}
		addrs = append(addrs, fmt.Sprintf("%q", n.front.Addr()))
	}
	for i, replica := range top.nodes[len(masters):] {
		id := ask(masters[i].Server, "CLUSTER", "MYID")
		testwait.For(t, "a node to know its master", func() bool { return ask(replica.Server, "CLUSTER", "REPLICATE", id) == "OK" })
	}
	top.settings = fmt.Sprintf(redisURL+", cluster: true, addrs: [%s]", masters[0].front.Addr(), strings.Join(addrs[1:], ", "))
	top.awaitHealth()
	return top
}

func (top *topology) slot(space store.Space) int64 {
	slot, _ := top.nodes[0].Do("CLUSTER", "KEYSLOT", string(space)).(int64)
	return slot
}

func (top *topology) replicated() bool { return len(top.nodes) > 1 }

// masterOf returns the first node that takes itself for the master of a space.
func (top *topology) masterOf(space store.Space) (master *node) {
	testwait.For(top.t, "a master", func() bool {
		for _, master = range top.nodes {
			// A node that does not have the slot answers with an error.
			if strings.HasPrefix(ask(master.Server, "ROLE"), "[master") && ask(master.Server, "EXISTS", "{"+string(space)+"}") != "" {
				return true
			}
		}
		return false
	})
	return master
}

// awaitHealth waits until every replica is in step, and everyone agrees on the masters. Redis keeps no promise through a
// second failure that comes before that.
func (top *topology) awaitHealth() {
	top.t.Helper()
	testwait.For(top.t, "Redis to be whole", top.healthy)
}

func (top *topology) healthy() bool {
	var masters []*node
	following := 0
	for _, n := range top.nodes {
		info := ask(n.Server, "INFO", "replication", "persistence")
		switch {
		case !containsAll(info, "\nloading:0", "aof_rewrite_in_progress:0", "aof_rewrite_scheduled:0"):
			return false
		case top.cluster && !containsAll(ask(n.Server, "CLUSTER", "INFO"), "cluster_state:ok", "cluster_slots_pfail:0"):
			return false
		case strings.Contains(info, "role:master"):
			masters, following = append(masters, n), following+strings.Count(info, "state=online")
		case !strings.Contains(info, "master_link_status:up"):
			return false
		}
	}
	if top.cluster {
		return len(masters) == len(spaces) && following == len(spaces)
	}
	if len(masters) != 1 || following != len(top.nodes)-1 {
		return false
	}
	for _, sentinel := range top.sentinels {
		if !containsAll(ask(sentinel, "SENTINEL", "MASTER", "pdp"),
			" port "+masters[0].front.port()+" ", " flags master ", fmt.Sprint(" num-slaves ", following), " num-other-sentinels 2") {
			return false
		}
	}
	return true
}

func containsAll(text string, parts ...string) bool {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return false
		}
	}
	return true
}

// migrate begins to move a space to another master, with half of its keys, and returns what moves the rest.
func (top *topology) migrate(space store.Space, to *node) (finish func()) {
	from, slot := top.masterOf(space), top.slot(space)
	owner := ask(to.Server, "CLUSTER", "MYID")
	to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", ask(from.Server, "CLUSTER", "MYID"))
	from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", owner)
	move := func(count int64) bool {
		keys, _ := from.Do("CLUSTER", "GETKEYSINSLOT", slot, count).([]any)
		if len(keys) > 0 {
			from.Do(append([]any{"MIGRATE", "127.0.0.1", to.front.port(), "", 0, (20 * time.Second).Milliseconds(), "KEYS"}, keys...)...)
		}
		return len(keys) > 0
	}
	held, _ := from.Do("CLUSTER", "COUNTKEYSINSLOT", slot).(int64)
	move(min(held/2, 1000))
	return func() {
		for move(500) {
		}
		to.Do("CLUSTER", "SETSLOT", slot, "NODE", owner)
		from.Do("CLUSTER", "SETSLOT", slot, "NODE", owner)
	}
}
