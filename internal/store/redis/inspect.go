package redis

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"

	goredis "github.com/redis/go-redis/v9"

	"github.com/agentpdp/agentpdp/internal/store"
)

// oldestVersion is the first major version with script flags.
const oldestVersion = 7

// ErrUnsafe means that Redis is set up in a way that can forget a commit.
var ErrUnsafe = errors.New("this Redis could forget a spent approval or budget")

// errDemoted passes once the sentinels or the cluster's nodes have heard of a failover.
var errDemoted = errors.New("it has become a replica, and no other master is known yet: start again once the failover is over")

// settings is what one server shows of itself in INFO and CONFIG GET. What it hides is absent.
type settings map[string]string

func readInfo(ctx context.Context, master *goredis.Client, sections ...string) (settings, error) {
	text, err := master.Info(ctx, sections...).Result()
	info := settings{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			info[name] = value
		}
	}
	return info, err
}

func readSettings(ctx context.Context, master *goredis.Client) (settings, error) {
	shown, err := readInfo(ctx, master)
	if err != nil {
		return nil, err
	}
	config, err := master.ConfigGet(ctx, "*append*").Result()
	// A refusal is usual from a managed Redis; a broken connection must not pass for one.
	var refusal goredis.Error
	if err != nil && !errors.As(err, &refusal) {
		return nil, err
	}
	maps.Copy(shown, config)
	return shown, nil
}

// inspect judges every master, and begins the census.
func (s *Store) inspect(ctx context.Context, config Config) error {
	masters, err := s.masters(ctx)
	if err != nil {
		return s.unavailable(err)
	}
	for label, master := range masters {
		shown, err := readSettings(ctx, master)
		if err != nil {
			return s.unavailable(err)
		}
		if err := shown.usable(config); err != nil {
			return fmt.Errorf("%s: %w", label, err)
		}
		hazards, doubts := shown.durability(config)
		dropped, unknown, err := s.replay(ctx, master, shown)
		if err != nil {
			return s.unavailable(err)
		}
		hazards, doubts = append(hazards, dropped...), append(doubts, unknown...)
		if len(hazards) > 0 && !config.AllowDataLoss {
			return fmt.Errorf("%w: %s: %s. For a trial, set `redis.allow_data_loss: true`",
				ErrUnsafe, label, strings.Join(hazards, "; and "))
		}
		for _, warning := range append(hazards, doubts...) {
			s.log.WarnContext(ctx, "check the Redis settings", "server", label, "problem", warning)
		}
		// The replicas that stand in for syncing must be the ones that are waited for.
		if state, _ := s.master(ctx, store.State); s.census != nil && master == state {
			s.raise(ctx, store.State, shown)
		}
	}
	return nil
}

// masters returns each master under a label for messages.
func (s *Store) masters(ctx context.Context) (map[string]*goredis.Client, error) {
	cluster, ok := s.client.(*goredis.ClusterClient)
	if !ok {
		master, err := s.master(ctx, store.State)
		return map[string]*goredis.Client{"the master": master}, err
	}
	var mu sync.Mutex
	masters := map[string]*goredis.Client{}
	err := cluster.ForEachMaster(ctx, func(_ context.Context, master *goredis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		masters["master "+master.Options().Addr] = master
		return nil
	})
	return masters, err
}

// usable reports a server that cannot hold the store at all.
func (shown settings) usable(config Config) error {
	major, _, _ := strings.Cut(shown["redis_version"], ".")
	version, err := strconv.Atoi(major)
	switch {
	case err == nil && version < oldestVersion:
		return fmt.Errorf("it is Redis %s: use Redis %d or later, or Valkey", shown["redis_version"], oldestVersion)
	case shown["redis_mode"] == "sentinel" || shown["server_mode"] == "sentinel":
		return errors.New("it is a sentinel: set `redis.sentinel_master` to the name of its master")
	case shown["cluster_enabled"] == "1" && !config.Cluster:
		return errors.New("it is a cluster node: set `redis.cluster: true`")
	case shown["role"] == "slave" && config.failsOver():
		return errDemoted
	case shown["role"] == "slave":
		return errors.New("it is a replica: point redis.url at its master")
	default:
		return nil
	}
}

// durability lists the ways in which the server is known to lose commits, and what it leaves in doubt. Each comes
// with its remedy.
func (shown settings) durability(config Config) (hazards, doubts []string) {
	switch policy := shown["maxmemory_policy"]; policy {
	case "noeviction":
	case "":
		doubts = append(doubts, "it does not show whether it evicts keys: make sure of `maxmemory-policy noeviction`")
	default:
		hazards = append(hazards, fmt.Sprintf("it can evict keys (%s): set `maxmemory-policy noeviction` in redis.conf", policy))
	}

	replicas, _ := shown.replicas()
	minReplicas, hidden := config.minReplicas(), shown["connected_slaves"] == ""
	if config.MinReplicas == nil {
		minReplicas = max(minReplicas, replicas)
	}
	if hidden && config.MinReplicas == nil && config.failsOver() {
		doubts = append(doubts, "it does not show its replicas, so commits wait for 1: set `redis.min_replicas` to their number")
	}
	if !hidden && replicas < minReplicas {
		doubts = append(doubts, fmt.Sprintf(
			"it has %d replicas and commits wait for %d: they are unavailable until more connect", replicas, minReplicas))
	}
	if config.failsOver() && replicas > minReplicas {
		// The old master goes on collecting confirmations from the others while one replica is being promoted.
		doubts = append(doubts, fmt.Sprintf("it has %d replicas and commits wait for %d, so a failover can promote one that lacks a spend: "+
			"remove `redis.min_replicas` to wait for them all", replicas, minReplicas))
	}
	if minReplicas > 0 && (hidden || replicas > 0) {
		if shown["aof_enabled"] == "0" {
			doubts = append(doubts, "a master that restarts before a failover rolls its replicas back: set `appendonly yes`")
		}
		return hazards, doubts
	}

	const syncOrReplicate = "it has no replica to wait for and does not sync every write: set %s in redis.conf, " +
		"or add a replica and leave `redis.min_replicas` unset"
	switch fsync := shown["appendfsync"]; {
	case shown["aof_enabled"] == "0" || fsync != "" && fsync != "always":
		hazards = append(hazards, fmt.Sprintf(syncOrReplicate, "`appendonly yes` and `appendfsync always`"))
	case shown["no-appendfsync-on-rewrite"] == "yes":
		hazards = append(hazards, fmt.Sprintf(syncOrReplicate, "`no-appendfsync-on-rewrite no`"))
	case fsync == "":
		doubts = append(doubts, "it does not show whether it syncs every write: make sure of `appendonly yes` and `appendfsync always`")
	}
	return hazards, doubts
}

// MaxMemory returns the lowest `maxmemory` of any master, in bytes, or zero if none shows a limit.
func (s *Store) MaxMemory(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, store.CallBudget)
	defer cancel()
	masters, err := s.masters(ctx)
	if err != nil {
		return 0, s.unavailable(err)
	}
	var lowest int64
	for _, master := range masters {
		info, err := readInfo(ctx, master)
		if err != nil {
			return 0, s.unavailable(err)
		}
		if limit, err := parseCounter(info["maxmemory"]); err == nil && limit > 0 && (lowest == 0 || limit < lowest) {
			lowest = limit
		}
	}
	return lowest, nil
}
