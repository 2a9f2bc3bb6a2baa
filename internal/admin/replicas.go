package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/store"
)

const (
	// replicaSpace has a record for each run of a replica, and an index of them.
	replicaSpace = store.Space("replicas")
	replicaIndex = "runs"
	// A replica that misses three heartbeats is no longer listed.
	heartbeatEvery = 30 * time.Second
	maxReplicas    = 1000
)

// Replica is what a running replica last said of itself.
type Replica struct {
	Host     string    `json:"host"`
	Revision string    `json:"revision"`
	Started  time.Time `json:"started"`
	Seen     time.Time `json:"seen"`
	// Held says that the replica's audit blocks wait for room in the store, and Failing that its journal cannot be written.
	Held    bool `json:"held,omitzero"`
	Failing bool `json:"failing,omitzero"`
	// Run identifies the replica's process. Here is set for the replica that answers the call.
	Run  string `json:"-"`
	Here bool   `json:"-"`
}

// Heartbeat keeps this replica in Replicas until ctx ends. A change shows within a second.
func (s *Service) Heartbeat(ctx context.Context, host string) {
	run, started := s.AuditStatus().Run, s.config.Now().UTC()
	member := []store.Member{{Index: replicaIndex, Value: run}}
	var published Replica
	var due time.Time
	for ticker := time.NewTicker(time.Second / 2); ; {
		status := s.AuditStatus()
		self := Replica{Host: host, Revision: s.config.Decisions.Policy().Revision, Started: started, Held: status.Held, Failing: status.Err != nil}
		if self != published || time.Now().After(due) {
			published, due = self, time.Now().Add(heartbeatEvery)
			self.Seen = s.config.Now().UTC()
			value, err := store.Encode(self)
			if err == nil {
				_, err = s.config.Store.Commit(ctx, replicaSpace, store.Tx{Puts: []store.Put{{Key: run, Value: value, TTL: 3 * heartbeatEvery}}, Inserts: member})
			}
			if err != nil {
				due = time.Now().Add(heartbeatEvery / 10) // A store outage is logged elsewhere.
			}
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			leave, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second/2)
			defer cancel()
			_, _ = s.config.Store.Commit(leave, replicaSpace, store.Tx{Deletes: []string{run}, Removes: member}) // If this fails, the record expires.
			return
		}
	}
}

// Replicas returns the running replicas, sorted by host, for `audit` or `admin`.
func (s *Service) Replicas(ctx context.Context, caller *identity.Caller) ([]Replica, error) {
	if err := requireAdminOrAudit(caller); err != nil {
		return nil, err
	}
	var replicas []Replica
	for after := ""; len(replicas) < maxReplicas; {
		members, err := s.config.Store.Members(ctx, replicaSpace, store.Range{Index: replicaIndex, After: after, Limit: maxReplicas})
		if err != nil {
			return nil, fmt.Errorf("list the replicas: %w", err)
		}
		runs := members[0]
		if replicas, err = s.appendReplicas(ctx, replicas, runs); err != nil {
			return nil, fmt.Errorf("list the replicas: %w", err)
		}
		if len(runs) < maxReplicas {
			break
		}
		after = runs[len(runs)-1]
	}
	slices.SortFunc(replicas, func(a, b Replica) int { return cmp.Or(cmp.Compare(a.Host, b.Host), a.Started.Compare(b.Started)) })
	return replicas, nil
}

// appendReplicas adds the runs whose heartbeat has not expired, and removes the others from the index.
func (s *Service) appendReplicas(ctx context.Context, replicas []Replica, runs []string) ([]Replica, error) {
	if len(runs) == 0 {
		return replicas, nil
	}
	records, err := s.config.Store.Get(ctx, replicaSpace, runs...)
	if err != nil {
		return nil, err
	}
	var gone store.Tx
	for i, record := range records {
		r := Replica{Run: runs[i], Here: runs[i] == s.AuditStatus().Run}
		if record.Version == 0 {
			gone.Removes = append(gone.Removes, store.Member{Index: replicaIndex, Value: r.Run})
			continue
		}
		if err := store.Decode(record.Value, &r); err != nil {
			return nil, err
		}
		replicas = append(replicas, r)
	}
	if gone.Removes != nil {
		_, _ = s.config.Store.Commit(ctx, replicaSpace, gone) // The next listing tries again.
	}
	return replicas, nil
}
