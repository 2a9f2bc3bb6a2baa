package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/config"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

const (
	// hookSecret is "canary" five times.
	hookSecret = "whsec_Y2FuYXJ5Y2FuYXJ5Y2FuYXJ5Y2FuYXJ5Y2FuYXJ5"
	// postCanary starts the id in each request's data, which the store holds and no message may.
	postCanary = "private-post-"
	// hang, as a receiver's status, holds the request until its sender goes away.
	hang = -1
)

// receiver is a webhook's far end. It checks standard messages with the specification's own library.
type receiver struct {
	t      *testing.T
	entry  string
	status atomic.Int32

	mu       sync.Mutex
	attempts []hookAttempt
}

type hookAttempt struct {
	id, body string
	status   int
	Type     string
	Data     struct{ Token string }
}

func newReceiver(t *testing.T, format string, status int32) *receiver {
	r := &receiver{t: t}
	r.status.Store(status)
	verifier, err := standardwebhooks.NewWebhook(hookSecret)
	check(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		a := hookAttempt{id: req.Header.Get("webhook-id"), body: string(body), status: int(r.status.Load())}
		if err := verifier.Verify(body, req.Header); (err == nil) != (format == "standard") || json.Unmarshal(body, &a) != nil {
			t.Errorf("%s: %v", body, err)
		}
		r.mu.Lock()
		r.attempts = append(r.attempts, a)
		r.mu.Unlock()
		if a.status == hang {
			<-req.Context().Done()
			return
		}
		http.Error(w, req.URL.String(), a.status)
	}))
	t.Cleanup(server.Close)
	r.entry = fmt.Sprintf(`{url: "%s/canary?canary", format: %s`, server.URL, format)
	if format == "standard" {
		// The receiver knows only the second secret, as in a rotation.
		file := filepath.Join(t.TempDir(), "secret")
		apptest.Write(t, file, "whsec_"+strings.Repeat("A", 32)+"\n"+hookSecret)
		r.entry += fmt.Sprintf(", secret_file: %q", file)
	}
	r.entry += "},"
	return r
}

// await returns the attempts that were answered with a status, once there are at least n.
func (r *receiver) await(n, status int) (got []hookAttempt) {
	r.t.Helper()
	testwait.For(r.t, fmt.Sprint(n, " attempts answered with ", status), func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		got = slices.DeleteFunc(slices.Clone(r.attempts), func(a hookAttempt) bool { return a.status != status })
		return len(got) >= n
	})
	return got
}

func hooked(t *testing.T, redis *storetest.Redis, entries string) *apptest.Deployment {
	options := blog(t)
	options.Redis, options.Config = redis, "webhooks: ["+entries+"]"
	return apptest.New(t, options)
}

// askToPublish opens the approval for a post whose id must not leave the server.
func askToPublish(replica *apptest.Replica, post int) (token string) {
	request := strings.Replace(publish, `"p1"`, fmt.Sprintf(`"%s%d"`, postCanary, post), 1)
	return replica.Client(apptest.Agent, apptest.JSON).Decide(request).GetApproval().GetToken()
}

func wantNoCanary(t *testing.T, where, text string, more ...string) {
	t.Helper()
	wantNone(t, where, text, append(more, "canary", "Y2FuYXJ5")...)
}

func TestTwoReplicasDeliverEachEventOnceAndInOrder(t *testing.T) {
	standard, slack, stuck := newReceiver(t, "standard", 200), newReceiver(t, "slack", 200), newReceiver(t, "slack", hang)
	deployment := hooked(t, storetest.StartRedis(t), stuck.entry+standard.entry+slack.entry)
	replicas := []*apptest.Replica{deployment.Start(), deployment.Start()}
	const approvals = 20
	want, got := map[string]string{}, map[string]string{}
	for i := range approvals {
		token := askToPublish(replicas[i%2], i)
		askToPublish(replicas[1-i%2], i)
		replicas[1-i%2].Client("dana", apptest.JSON).Approve(token)
		want[token] = "approval.requested approval.approved "
	}
	standard.await(2*approvals, 200)
	slack.await(2*approvals, 200)
	replicas[0].Interrupt()
	check(t, replicas[1].Stop())
	check(t, replicas[0].Stop())

	ids, inSlack := map[string]bool{}, ""
	for _, a := range standard.await(0, 200) {
		got[a.Data.Token] += a.Type + " "
		ids[a.id] = true
		wantNoCanary(t, "a message", a.body, postCanary)
	}
	if fmt.Sprint(got) != fmt.Sprint(want) || len(ids) != 2*approvals {
		t.Errorf("got %v under %d ids", got, len(ids))
	}
	for _, a := range slack.await(0, 200) {
		inSlack += a.body
	}
	wantNoCanary(t, "Slack", inSlack, postCanary)
	for token := range want {
		if n := strings.Count(inSlack, "/console/approvals/"+token+"|"); n != 2 {
			t.Errorf("Slack has %d links to %s", n, token)
		}
	}
}

func TestAFailedWebhookIsRetriedAfterARestartAndLeaksNothing(t *testing.T) {
	r := newReceiver(t, "standard", 500)
	replica := hooked(t, nil, r.entry).Start()
	replica.Client("dana", apptest.JSON).Approve(askToPublish(replica, 1))
	replica.Log.Await("webhooks[0]: the receiver answered 500")
	check(t, replica.Stop())
	wantNoCanary(t, "the log", replica.Log.String())
	wantNoCanary(t, "the store", apptest.File(t, filepath.Join(replica.Dir, "data-1", "pdp.db")))

	r.status.Store(200)
	replica.Restart()
	failed, got := r.await(1, 500)[0], r.await(2, 200)
	if got[0].id != failed.id || got[0].body != failed.body || got[1].Type != "approval.approved" {
		t.Errorf("after %v came %v", failed, got)
	}
}

func TestAWebhookInFlightSurvivesAKill(t *testing.T) {
	apptest.EachStore(t, func(t *testing.T, redis *storetest.Redis) {
		t.Parallel()
		r := newReceiver(t, "standard", hang)
		deployment := hooked(t, redis, r.entry)
		doomed := deployment.Launch()
		askToPublish(doomed, 1)
		cut := r.await(1, hang)[0]
		r.status.Store(200)
		if redis != nil {
			deployment.Start()
		}
		if doomed.Kill(); redis == nil {
			doomed.Restart()
		}
		if got := r.await(1, 200)[0]; got.id != cut.id {
			t.Errorf("after %v came %v", cut, got)
		}
	})
}

func setWebhooks(t *testing.T, replica *apptest.Replica, from, to string) {
	t.Helper()
	apptest.Write(t, replica.ConfigFile, strings.Replace(apptest.File(t, replica.ConfigFile), "webhooks: ["+from, "webhooks: ["+to, 1))
	_, err := reload(t, replica)
	check(t, err)
}

func TestAWebhookAddedAgainStartsFromNow(t *testing.T) {
	for name, status := range map[string]int{"after_failing": 500, "after_gone": 410} {
		t.Run(name, func(t *testing.T) {
			r, witness := newReceiver(t, "standard", int32(status)), newReceiver(t, "slack", 200)
			replica := hooked(t, nil, r.entry+witness.entry).Start()
			token := askToPublish(replica, 1)
			replica.Log.Await(fmt.Sprint("answered ", status))
			if status == http.StatusGone {
				replica.Restart()
				replica.Log.Await("answered 410")
			}
			askToPublish(replica, 2)
			witness.await(2, 200)
			setWebhooks(t, replica, r.entry, "")
			askToPublish(replica, 3)
			setWebhooks(t, replica, "", r.entry)
			r.status.Store(200)
			// Had the first event been kept, this one would wait behind it.
			replica.Client("dana", apptest.JSON).Approve(token)
			r.await(1, 200)
			check(t, replica.Stop())
			if got := r.await(1, 200); len(got) != 1 || got[0].Type != "approval.approved" || len(r.await(0, 410)) > 1 {
				t.Errorf("got %v", r.attempts)
			}
		})
	}
}

func TestTheWebhooksPagesExamplesHold(t *testing.T) {
	blocks := codeBlocks(t, "docs/webhooks.md")
	if len(blocks) != 3 {
		t.Fatalf("the page has %d blocks", len(blocks))
	}
	t.Setenv("SLACK_WEBHOOK_URL", "https://slack.invalid/a")
	loadedOnly := apptest.New(t, apptest.Options{Policy: open, Config: blocks[0][2]})
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", blocks[1][2])
	cmd.Dir = loadedOnly.Dir
	check(t, cmd.Run())
	_, err := config.Load(loadedOnly.NewConfig())
	check(t, err)

	r := newReceiver(t, "standard", 200)
	askToPublish(hooked(t, nil, r.entry).Start(), 1)
	var page, got any
	check(t, json.Unmarshal([]byte(blocks[2][2]), &page))
	check(t, json.Unmarshal([]byte(r.await(1, 200)[0].body), &got))
	if !shows(page, got) {
		t.Errorf("got %v", got)
	}
}
