package e2e

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/app"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// The steps are those of docs/operations.md, except that the sentinel runs on: it has no replica to promote.
func TestARestoreUnderSentinelOrOnAClusterSpendsNothingTwice(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB) *storetest.Redis{"sentinel": storetest.StartSentinel, "cluster": storetest.StartCluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis, dir := start(t), t.TempDir()
			r := blogOn(t, redis).Start()
			token := r.Client(apptest.Agent, apptest.JSON).Decide(publish).GetApproval().GetToken()
			r.Client("dana", apptest.JSON).Approve(token)
			for i, master := range redis.Masters {
				master.Snapshot(filepath.Join(dir, fmt.Sprint(i)))
			}
			wantDecision(t, r.Client(apptest.Agent, apptest.JSON).Ask(redeem(t, token)), "granted")
			check(t, r.Stop())

			for i, master := range redis.Masters {
				redis.Replicas[i].Kill()
				master.Load(filepath.Join(dir, fmt.Sprint(i)))
				redis.Replicas[i].Restart()
			}
			for _, master := range redis.Masters {
				testwait.For(t, "the replica", func() bool {
					return strings.Contains(fmt.Sprint(master.Do("INFO", "replication")), "state=online")
				})
			}
			// It is unavailable until a cluster is up and each replica confirms, and can be run again.
			testwait.For(t, "the restore", func() bool {
				_, err := app.Restore(t.Context(), app.Options{ConfigPath: r.ConfigFile, Log: slog.New(slog.DiscardHandler)}, nil)
				return err == nil
			})
			r.Restart()
			wantDecision(t, r.Client(apptest.Agent, apptest.JSON).Ask(redeem(t, token)), "approval_cancelled")
			if _, warnings := verifiedTrail(t, r); !strings.Contains(warnings, "reports a restore") {
				t.Errorf("the chain does not say so: %s", warnings)
			}
		})
	}
}
