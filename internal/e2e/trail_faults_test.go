package e2e

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// answered is the ids of the decisions that clients have received.
type answered struct {
	sync.Mutex
	ids []string
}

func (a *answered) count() int {
	a.Lock()
	defer a.Unlock()
	return len(a.ids)
}

// ask keeps the id of any decision that it gets.
func (a *answered) ask(ctx context.Context, client *apptest.Client, req *pdpv1.DecideRequest) error {
	res, err := client.Decisions.Decide(ctx, req)
	if err == nil {
		a.Lock()
		defer a.Unlock()
		a.ids = append(a.ids, res.GetDecision().GetId())
	}
	return err
}

func (a *answered) wantEachOnce(t *testing.T, records []*pdpv1.AuditRecord) {
	t.Helper()
	times := map[string]int{}
	for _, r := range records {
		if times[r.GetDecisionId()]++; r.GetKind() == pdpv1.AuditKind_AUDIT_KIND_DECISION && times[r.GetDecisionId()] > 1 {
			t.Fatalf("recorded twice: %v", r)
		}
	}
	for i, id := range a.ids {
		if times[id] != 1 {
			t.Fatalf("answer %d of %d is on the chain %d times", i, len(a.ids), times[id])
		}
	}
}

func TestEveryAnswerIsOnTheChainOnceThroughKillsAndAnOutage(t *testing.T) {
	apptest.EachStore(t, func(t *testing.T, redis *storetest.Redis) {
		d := blogOn(t, redis)
		replicas := []*apptest.Replica{d.Launch()}
		if redis != nil {
			replicas = append(replicas, d.Launch())
		}
		var got answered
		var load sync.WaitGroup
		req := apptest.Request(t, list)
		// Each caller ends at its first error, which is when its replica is killed.
		drive := func(replica *apptest.Replica) {
			agent, auditor := replica.Client(apptest.Agent, apptest.Proto), replica.Client(apptest.Admin, apptest.Proto)
			for range 4 {
				load.Go(func() {
					for pace := time.Tick(2 * time.Millisecond); got.ask(t.Context(), agent, req) == nil; {
						<-pace
					}
				})
			}
			load.Go(func() {
				// A checkpoint ships at once, so that kills fall within shipments too.
				for pace, err := time.Tick(5*time.Millisecond), error(nil); err == nil; <-pace {
					_, err = auditor.Audit.GetAuditCheckpoint(t.Context(), &pdpv1.GetAuditCheckpointRequest{})
				}
			})
		}
		await := func(more int) {
			goal := got.count() + more
			testwait.For(t, "more answers", func() bool { return got.count() >= goal })
		}
		for _, replica := range replicas {
			drive(replica)
		}
		for round := range 8 {
			await(150 + 17*round)
			victim := replicas[round%len(replicas)]
			if redis != nil && round == 4 {
				redis.Kill()
				await(200)
				victim.Kill()
				redis.Restart()
			} else {
				victim.Kill()
			}
			victim.Restart()
			drive(victim)
		}
		for _, replica := range replicas {
			replica.Kill()
		}
		load.Wait()
		for _, replica := range replicas {
			replica.Restart()
			verifiedTrail(t, replica)
		}
		records, warnings := verifiedTrail(t, replicas[0])
		got.wantEachOnce(t, records)
		if strings.Count(warnings, "has not stopped") != len(replicas) || strings.Count(warnings, "\n") != len(replicas)-1 {
			t.Errorf("the warnings are %s", warnings)
		}
	})
}

func TestAStoreThatComesBackShorterIsSaidSoAndFilledAgain(t *testing.T) {
	redis := storetest.StartRedis(t)
	d, server := blogOn(t, redis), redis.Masters[0]
	replicas := []*apptest.Replica{d.Start(), d.Start()}
	var got answered
	decide := func() {
		for _, replica := range replicas {
			check(t, got.ask(t.Context(), replica.Client(apptest.Agent, apptest.JSON), apptest.Request(t, list)))
			verifiedTrail(t, replica)
		}
	}
	decide()
	// Database 1 keeps the chain as it stands, and then takes the place of the longer one.
	const save = `for _, key in ipairs(redis.call('KEYS', '*')) do redis.call('COPY', key, key, 'DB', 1) end return 1`
	server.Do("EVAL", save, 0)
	decide()
	server.Do("SWAPDB", 0, 1)
	decide()
	records, warnings := verifiedTrail(t, replicas[0])
	got.wantEachOnce(t, records)
	if !strings.Contains(warnings, "the store has lost blocks") {
		t.Errorf("the warnings are %s", warnings)
	}
}

// refuse asks until the replica stops answering, and checks that it then grants nothing.
func (a *answered) refuse(t *testing.T, agent *apptest.Client) {
	t.Helper()
	testwait.For(t, "a refusal", func() bool { return a.ask(t.Context(), agent, apptest.Request(t, list)) != nil })
	for _, text := range []string{list, refund, publish} {
		req := apptest.Request(t, text)
		wantError(t, a.ask(t.Context(), agent, req), connect.CodeUnavailable, "audit")
		_, err := agent.Decisions.DecideBatch(t.Context(), &pdpv1.DecideBatchRequest{Requests: []*pdpv1.DecideRequest{req}})
		wantError(t, err, connect.CodeUnavailable, "audit")
	}
}

// wantRecovery checks that service returns, with sam revoked and nothing missing from the chain.
func (a *answered) wantRecovery(t *testing.T, replica *apptest.Replica) {
	t.Helper()
	agent := replica.Client(apptest.Agent, apptest.JSON)
	testwait.For(t, "service to return", func() bool { return agent.Get("/readyz").Status == 200 })
	wantDecision(t, agent.Decide(refund), "revoked")
	testwait.For(t, "the revocation's record", func() bool {
		records, _ := verifiedTrail(t, replica)
		return slices.Contains(trailEvents(records), "revocation revoked")
	})
	records, _ := verifiedTrail(t, replica)
	a.wantEachOnce(t, records)
}

func TestAnUnwritableJournalGrantsNothingUntilItIsBack(t *testing.T) {
	replica := apptest.Start(t, blog(t))
	journal := filepath.Join(replica.Dir, "data-1", "journal")
	rename(t, journal, journal+".away")
	var got answered
	got.refuse(t, replica.Client(apptest.Agent, apptest.JSON))
	_, err := replica.Client(apptest.Admin, apptest.JSON).Admin.Revoke(t.Context(), &pdpv1.RevokeRequest{Subject: "sam"})
	wantError(t, err, connect.CodeUnavailable, "in force")
	rename(t, journal+".away", journal)
	got.wantRecovery(t, replica)
}

func TestAFullStoreAndJournalGrantNothingUntilAnArchive(t *testing.T) {
	apptest.EachStore(t, func(t *testing.T, redis *storetest.Redis) {
		options := blog(t)
		options.Redis, options.Config = redis, "audit: {archive_dir: old, max_store_bytes: 4KiB, max_journal_bytes: 4KiB}"
		replica := apptest.Start(t, options)
		agent, admin := replica.Client(apptest.Agent, apptest.JSON), replica.Client(apptest.Admin, apptest.JSON)
		var got answered
		testwait.For(t, "the store to fill", func() bool {
			_ = got.ask(t.Context(), agent, apptest.Request(t, list)) // The journal may be full for a moment.
			searchTrail(t, admin, &pdpv1.QueryAuditRequest{PageSize: 1})
			return strings.Contains(replica.Log.String(), "max_store_bytes")
		})
		got.refuse(t, agent)
		revokeAt(t, replica, &pdpv1.RevokeRequest{Subject: "sam"})
		moved, err := admin.Audit.ArchiveAudit(t.Context(), &pdpv1.ArchiveAuditRequest{Before: timestamppb.Now()})
		check(t, err)
		got.wantRecovery(t, replica)

		check(t, os.Remove(filepath.Join(replica.Dir, "old", moved.GetFile())))
		_, err = admin.Audit.QueryAudit(t.Context(), &pdpv1.QueryAuditRequest{DecisionId: got.ids[0]})
		wantError(t, err, connect.CodeFailedPrecondition, moved.GetFile())
	})
}
