package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
)

func TestARestoreBringsBackAllButWhatCouldBeSpentAgain(t *testing.T) {
	apptest.Binary(t)
	apptest.EachStore(t, func(t *testing.T, redis *storetest.Redis) {
		d := newDepot(t, redis, "127.0.0.1:0", time.Now().Add(-2*time.Hour), nil)
		r := d.Start()
		s := d.fill(r)
		backup, data := filepath.Join(t.TempDir(), "backup"), filepath.Join(d.Dir, "data-1")
		if redis == nil {
			wantCommand(t, r, "backup", "--out", backup)
		} else {
			wantRefusal(t, "redis-cli --rdb", r, apptest.Admin, "backup", "--out", backup)
			redis.Masters[0].Snapshot(backup)
		}
		spend := orderOf(t, "approved", s.Approvals["approved"])
		spent := r.Client(apptest.Agent, apptest.JSON).Ask(spend)
		wantDecision(t, spent, "granted")
		revokeAt(t, r, &pdpv1.RevokeRequest{Actor: "forgotten"})
		check(t, r.Stop())

		how := backup
		if redis == nil {
			wantRefusal(t, "never overwritten", nil, "", "restore", "--config", r.ConfigFile, backup)
			check(t, os.Remove(filepath.Join(data, "pdp.db")))
		} else {
			redis.Masters[0].Load(backup)
			wantNoStart(t, r.ConfigFile, "pdp restore --in-place")
			how = "--in-place"
		}
		if out := wantCommand(t, nil, "restore", "--config", r.ConfigFile, how); !strings.Contains(out, "Cancelled 3 approvals, and failed 1 open task") {
			t.Error(out)
		}
		d.open.Store(true)
		r.Restart()
		records, warnings := d.wantStock(r, s, map[string]string{"pending": "cancelled", "approved": "cancelled"})
		if again := r.Client(apptest.Agent, apptest.JSON).Ask(spend); again.GetOutcome() == granted {
			t.Errorf("an approval was spent twice: %v", again)
		}
		if task := d.awaitTask(r, s.Task, "FAILED"); !strings.Contains(task, "restored from a backup") {
			t.Error(task)
		}
		if !strings.Contains(warnings, "reports a restore") || !slices.Contains(trailEvents(records), "task failed") {
			t.Errorf("the chain does not say so: %s\n%v", warnings, trailEvents(records))
		}
		// The journal outlived the store, so the chain has what the store forgot.
		if !slices.ContainsFunc(records, func(r *pdpv1.AuditRecord) bool { return r.GetDecisionId() == spent.GetId() }) {
			t.Error("the spend after the backup is not on the chain")
		}
		if list := wantCommand(t, r, "revoke", "list"); strings.Contains(list, "forgotten") ||
			!strings.Contains(wantCommand(t, r, "audit", "query", "--kind", "revocation", "--json"), "forgotten") {
			t.Errorf("want the later revocation on the chain alone, got %s", list)
		}
		d.clock.Set(time.Now().Add(time.Minute))
		d.awaitHeard("/push", "TASK_STATE_FAILED")
		r.Restart()
	})
}

func TestABackupTakenUnderLoadIsOfOneInstantAndRestoresElsewhere(t *testing.T) {
	options := blog(t)
	options.Policy = strings.Replace(options.Policy, "max: 2000", "max: 1000000000", 1)
	d := apptest.New(t, options)
	r, backup := d.Start(), filepath.Join(t.TempDir(), "backup")
	agent, request := r.Client(apptest.Agent, apptest.Proto), apptest.Request(t, refund)
	first := agent.Ask(request)
	apptest.Binary(t)
	var load sync.WaitGroup
	taken := make(chan struct{})
	load.Go(func() {
		for range 20000 {
			select {
			case <-taken:
				return
			default:
				if _, err := agent.Decisions.Decide(t.Context(), &pdpv1.DecideRequest{Subject: request.Subject, Permission: request.Permission, Arguments: request.Arguments}); err != nil {
					t.Error(err)
					return
				}
			}
		}
	})
	out, err := pdpCommand(t, r, apptest.Admin, "backup", "--out", backup)
	close(taken)
	if load.Wait(); err != nil {
		t.Fatal(out)
	}

	elsewhere := d.Start()
	check(t, elsewhere.Stop())
	check(t, os.RemoveAll(filepath.Join(d.Dir, "data-2")))
	wantCommand(t, nil, "restore", "--config", elsewhere.ConfigFile, backup)
	elsewhere.Restart()
	records, _ := verifiedTrail(t, elsewhere)
	events, recorded := trailEvents(records), 0.0
	for _, record := range records {
		recorded += record.GetCosts()["daily-refunds"]
	}
	// A charge is committed before it is recorded.
	left := elsewhere.Client(apptest.Agent, apptest.Proto).Ask(request).GetLimits()[0].GetRemaining()
	if charged := 1e9 - 300 - left; recorded < 300 || charged < recorded || !slices.Contains(events, "replica backed_up") {
		t.Errorf("since %s, %v was charged and %v recorded, in %d records", first.GetId(), charged, recorded, len(events))
	}
}

func TestWhatCannotBeBackedUpOrRestoredLeavesNothingBehind(t *testing.T) {
	d := newDepot(t, nil, "127.0.0.1:0", time.Now(), nil)
	r, dir := d.Start(), t.TempDir()
	backup, broken, data := filepath.Join(dir, "backup"), filepath.Join(dir, "broken"), filepath.Join(d.Dir, "data-1")
	for _, key := range []string{apptest.Agent, "dana", "no-audit", "no-admin", "confined"} {
		wantRefusal(t, "403 Forbidden", r, key, "backup", "--out", backup)
	}
	wantResponse(t, r.Client("", apptest.JSON).Get("/backup"), 401, "")
	if out := wantCommand(t, r, "backup", "--out", backup); !strings.Contains(out, "unencrypted") {
		t.Errorf("the operator is not told what the file exposes:\n%s", out)
	}
	wantRefusal(t, "must name a new file", r, apptest.Admin, "backup", "--out", backup)
	wantRefusal(t, "in use by another process", nil, "", "restore", "--config", r.ConfigFile, "--in-place")
	check(t, r.Stop())
	check(t, os.RemoveAll(data))

	wantRefusal(t, "no store to restore", nil, "", "restore", "--config", r.ConfigFile, "--in-place")
	wantRefusal(t, "name a backup", nil, "", "restore", "--config", r.ConfigFile)
	whole := apptest.File(t, backup)
	for text, says := range map[string]string{
		"":                   "not from `pdp backup`",
		whole[:len(whole)-1]: "cut short or damaged",
		whole[:len(whole)-8] + "\x00\x00\x00\x00" + whole[len(whole)-4:]: "cut short or damaged",
		strings.Replace(whole, "v1", "v2", 1):                            "newer version",
	} {
		apptest.Write(t, broken, text)
		wantRefusal(t, says, nil, "", "restore", "--config", r.ConfigFile, broken)
	}
	apptest.Write(t, filepath.Join(d.Dir, "secret"), strings.Repeat("fedcba9876543210", 4))
	wantRefusal(t, "is not the secret", nil, "", "restore", "--config", r.ConfigFile, backup)
	if left, err := os.ReadDir(data); err != nil || len(left) > 0 {
		t.Errorf("data_dir holds %v, %v", left, err)
	}
}

func TestAnOlderCopyOfTheStoresFileIsRefusedUntilItIsRestored(t *testing.T) {
	r := apptest.Start(t, blog(t))
	file := filepath.Join(r.Dir, "data-1", "pdp.db")
	token := r.Client(apptest.Agent, apptest.JSON).Decide(publish).GetApproval().GetToken()
	r.Client("dana", apptest.JSON).Approve(token)
	check(t, r.Stop())
	older := apptest.File(t, file)
	r.Restart()
	wantDecision(t, r.Client(apptest.Agent, apptest.JSON).Ask(redeem(t, token)), "granted")
	// The second time, the copy is also from before the first restore.
	for range 2 {
		check(t, r.Stop())
		apptest.Write(t, file, older)
		wantNoStart(t, r.ConfigFile, "the store is older than this replica left it")
		wantCommand(t, nil, "restore", "--config", r.ConfigFile, "--in-place")
		r.Restart()
		if again := r.Client(apptest.Agent, apptest.JSON).Ask(redeem(t, token)); again.GetOutcome() == granted {
			t.Errorf("an approval was spent twice: %v", again)
		}
	}
}

func TestARedisThatLoadedNothingIsNotRestored(t *testing.T) {
	wantRefusal(t, "does not read dump.rdb", nil, "", "restore", "--config", blogOn(t, storetest.StartRedis(t)).NewConfig(), "--in-place")
}
