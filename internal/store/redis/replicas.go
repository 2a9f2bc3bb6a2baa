package redis

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/agentpdp/agentpdp/internal/sleep"
	"github.com/agentpdp/agentpdp/internal/store"
)

const (
	// recountEvery bounds how long a replica that has joined goes unnoticed.
	recountEvery = time.Second
	// liveLag is the longest silence, in seconds, of a replica that is keeping up. Each reports once a second.
	liveLag = 2
)

// census is how many replicas commits wait for when min_replicas is unset: the most that each master has been seen to
// have. A count never falls, as the replica that has gone may be the one that was promoted, while the old master goes on
// collecting confirmations from the rest.
type census struct {
	mu sync.Mutex
	// most is by space, which unlike a master outlasts a failover.
	most map[store.Space]int
}

// shard returns the space under which the replicas that hold space are counted.
func (s *Store) shard(space store.Space) store.Space {
	if _, ok := s.client.(*goredis.ClusterClient); ok {
		return space
	}
	return store.State
}

// replicasNeeded returns how many replicas must confirm a commit to space, which master holds.
func (s *Store) replicasNeeded(ctx context.Context, space store.Space, master *goredis.Client) (int, error) {
	if s.census == nil {
		return s.minReplicas, nil
	}
	space = s.shard(space)
	s.census.mu.Lock()
	most, counted := s.census.most[space]
	s.census.mu.Unlock()
	if counted {
		return most, nil
	}
	return s.count(ctx, space, master)
}

func (s *Store) count(ctx context.Context, space store.Space, master *goredis.Client) (int, error) {
	shown, err := readInfo(ctx, master, "replication")
	if err != nil {
		return 0, err
	}
	return s.raise(ctx, space, shown), nil
}

// raise takes in what the master of space shows, and returns the count that then stands.
func (s *Store) raise(ctx context.Context, space store.Space, shown settings) int {
	s.census.mu.Lock()
	defer s.census.mu.Unlock()
	before, counted := s.census.most[space]
	most, live := shown.replicas()
	if counted {
		// A master lists a dead replica for a minute, which may be beside the one that replaces it.
		most = live
	}
	most = max(most, before, s.minReplicas)
	s.census.most[space] = most
	// Of a cluster's other spaces, only one that differs is news.
	if most > before && (space == store.State || most != s.census.most[store.State]) {
		s.log.InfoContext(ctx, "commits wait for all the replicas of the Redis master, and are unavailable while one is down; "+
			"to wait for fewer, at the risk of a lost spend in a failover, set redis.min_replicas", "replicas", most, "space", space)
	}
	return most
}

// recount notices replicas that join, until ctx ends.
func (s *Store) recount(ctx context.Context) {
	for sleep.For(ctx, recountEvery) == nil {
		s.census.mu.Lock()
		spaces := slices.Collect(maps.Keys(s.census.most))
		s.census.mu.Unlock()
		for _, space := range spaces {
			// A failure leaves the count as it is, and the calls that need this master report it.
			_ = s.call(ctx, space, func(ctx context.Context, master *goredis.Client) error {
				_, err := s.count(ctx, space, master)
				return err
			})
		}
	}
}

func (s *Store) shortfall(holders, needed int) error {
	if s.census == nil {
		return fmt.Errorf("%d Redis replicas confirmed the commit, and redis.min_replicas is %d", holders, needed)
	}
	return fmt.Errorf("%d of %d Redis replicas confirmed the commit: bring the others back or, if they are gone for good, "+
		"restart pdp or set redis.min_replicas", holders, needed)
}

// replicas counts those that hold the master's data, and of them those that are keeping up. Redis also lists
// `redis-cli --rdb`, with no port, and the stale connection of a replica that has made a new one.
func (shown settings) replicas() (all, live int) {
	listed, _ := strconv.Atoi(shown["connected_slaves"])
	isLive := map[string]bool{}
	for i := range listed {
		name := "slave" + strconv.Itoa(i)
		if shown[name] == "" { // A managed Redis may show the number alone.
			isLive[name] = true
			continue
		}
		replica := settings{}
		for field := range strings.SplitSeq(shown[name], ",") {
			key, value, _ := strings.Cut(field, "=")
			replica[key] = value
		}
		if addr := replica["ip"] + " " + replica["port"]; replica["state"] == "online" && replica["port"] != "0" {
			lag, _ := strconv.Atoi(replica["lag"])
			isLive[addr] = isLive[addr] || lag <= liveLag
		}
	}
	for _, keepingUp := range isLive {
		if keepingUp {
			live++
		}
	}
	return len(isLive), live
}
