package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
)

// The steps of a rotation, as the configuration page has them.
const (
	learnSecret  = "secret_file: secret\nold_secret_files: [next]\n"
	switchSecret = "secret_file: next\nold_secret_files: [secret]\n"
	dropSecret   = "secret_file: next\n"
)

func rotating(t *testing.T, redis *storetest.Redis) *apptest.Deployment {
	d := blogOn(t, redis)
	apptest.Write(t, filepath.Join(d.Dir, "next"), strings.Repeat("56", 32))
	apptest.Write(t, filepath.Join(d.Dir, "unrelated"), strings.Repeat("78", 32))
	return d
}

func setSecrets(t *testing.T, config, lines string) {
	apptest.Write(t, config, lines+regexp.MustCompile(`(?m)^(old_)?secret_files?: .*\n`).ReplaceAllString(apptest.File(t, config), ""))
}

func restartWith(t *testing.T, r *apptest.Replica, secrets string) {
	t.Helper()
	check(t, r.Stop())
	setSecrets(t, r.ConfigFile, secrets)
	r.Restart()
}

// leaveWork has a replica open an approval and charge a budget, and returns what another does to finish both.
func leaveWork(t *testing.T, writer *apptest.Replica, id string) (finish func(reader *apptest.Replica)) {
	ask, charge := apptest.Request(t, strings.Replace(publish, "p1", id, 1)), apptest.Request(t, strings.Replace(refund, "sam", id, 1))
	charge.Subject.Tenant, charge.RequestId = id, "request-for-"+id
	agent := writer.Client(apptest.Agent, apptest.JSON)
	token, charged := agent.Ask(ask).GetApproval().GetToken(), agent.Ask(charge)
	wantDecision(t, charged, "granted")
	return func(reader *apptest.Replica) {
		t.Helper()
		agent, dana := reader.Client(apptest.Agent, apptest.JSON), reader.Client("dana", apptest.JSON)
		read, err := dana.Approvals.GetApproval(t.Context(), &pdpv1.GetApprovalRequest{Token: token})
		if err != nil || read.GetApproval().GetData().AsMap()["id"] != id {
			t.Fatalf("%s: read %v, %v", id, read, err)
		}
		if found := agent.Ask(ask); found.GetApproval().GetToken() != token {
			t.Errorf("%s: the approval was not found again: %v", id, found)
		}
		dana.Approve(token)
		ask.ApprovalToken = token
		wantDecision(t, agent.Ask(ask), "granted")
		if retried := agent.Ask(charge); retried.GetId() != charged.GetId() {
			t.Errorf("%s: a retry was charged again: %v", id, retried)
		}
		_, err = agent.Decisions.ReportOutcome(t.Context(), &pdpv1.ReportOutcomeRequest{
			DecisionId: charged.GetId(), Succeeded: new(true), Costs: map[string]float64{charged.GetLimits()[0].GetRule(): 400},
		})
		check(t, err)
	}
}

func TestWorkFromBeforeARotationCanBeFinishedAfterIt(t *testing.T) {
	apptest.EachStore(t, func(t *testing.T, redis *storetest.Redis) {
		r := rotating(t, redis).Start()
		finish := leaveWork(t, r, "before")
		restartWith(t, r, switchSecret)
		finish(r)
	})
}

func TestReplicasReadEachOtherAtEveryStepOfARollingRotation(t *testing.T) {
	d := rotating(t, storetest.StartRedis(t))
	a, b := d.Start(), d.Start()
	for step, secrets := range []string{learnSecret, switchSecret, dropSecret} {
		for i, r := range []*apptest.Replica{a, b} {
			restartWith(t, r, secrets)
			leaveWork(t, a, fmt.Sprint("a", step, "-", i))(b)
			leaveWork(t, b, fmt.Sprint("b", step, "-", i))(a)
		}
	}
	late := d.NewConfig()
	for _, secrets := range []string{"secret_file: secret\n", "secret_file: unrelated\nold_secret_files: [secret]\n"} {
		setSecrets(t, late, secrets)
		wantNoStart(t, late, "not the secret that this store was written under")
	}
}

func TestReplicasOnEitherSideOfARotationOpenOneApproval(t *testing.T) {
	d := rotating(t, storetest.StartRedis(t))
	a, b := d.Start(), d.Start()
	restartWith(t, a, learnSecret)
	restartWith(t, b, switchSecret)
	for round := range 30 {
		req := apptest.Request(t, strings.Replace(publish, "p1", fmt.Sprint("p", round), 1))
		both := race(t, 2, req, map[string]int{"approval_required": 2}, a, b)
		if first, second := both[0].GetApproval().GetToken(), both[1].GetApproval().GetToken(); first == "" || first != second {
			t.Fatalf("one request got the approvals %q and %q", first, second)
		}
	}
}

func TestDroppingASecretTooEarlySaysSoAndLosesNothing(t *testing.T) {
	r := rotating(t, nil).Start()
	token := r.Client(apptest.Agent, apptest.JSON).Decide(publish).GetApproval().GetToken()
	check(t, r.Stop())
	setSecrets(t, r.ConfigFile, dropSecret)
	wantNoStart(t, r.ConfigFile, "the earlier secret in old_secret_files")
	setSecrets(t, r.ConfigFile, "secret_file: next\nold_secret_files: [missing]\n")
	wantNoStart(t, r.ConfigFile, "old_secret_files: read the secret")

	restartWith(t, r, switchSecret)
	restartWith(t, r, dropSecret)
	dana := r.Client("dana", apptest.JSON)
	_, err := dana.Approvals.GetApproval(t.Context(), &pdpv1.GetApprovalRequest{Token: token})
	wantError(t, err, connect.CodeFailedPrecondition, "old_secret_files")
	_, err = dana.Approvals.ListApprovals(t.Context(), new(pdpv1.ListApprovalsRequest))
	wantError(t, err, connect.CodeFailedPrecondition, "old_secret_files")
	refused(t, r.Client(apptest.Agent, apptest.JSON), redeem(t, token), connect.CodeFailedPrecondition, "old_secret_files")

	restartWith(t, r, switchSecret)
	r.Client("dana", apptest.JSON).Approve(token)
	wantDecision(t, r.Client(apptest.Agent, apptest.JSON).Ask(redeem(t, token)), "granted")
}
