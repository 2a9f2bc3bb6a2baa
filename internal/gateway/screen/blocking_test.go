package screen_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func TestABlockedMessageIsNeitherSentNorStored(t *testing.T) {
	s := start(t, "default: [{secrets: block, patterns: {ticket: 'TCK-\\d+'}}]", completes)
	task := s.Caller(nil).Send(gatewaytest.Message("agent_plain", "Marmalade TCK-4471"))
	result := s.call("agent_plain", map[string]any{"message": "Marmalade TCK-4471"})
	said := asJSON(task.Status) + asJSON(result)
	if task.Status.State != a2a.TaskStateRejected || !result.IsError || strings.Count(said, "secrets (ticket)") < 2 {
		t.Errorf("got %s", said)
	}
	stored := must(s.Caller(nil).GetTask(t.Context(), &a2a.GetTaskRequest{ID: task.ID}))
	trail := s.trail("block secrets/ticket at message.text")
	if all := said + asJSON(stored) + s.seen.String() + trail + s.Log.String(); strings.Contains(all, "Marmalade") || strings.Contains(all, "TCK-4471") {
		t.Errorf("the message got through: %s", all)
	}
	found := must(s.Client(apptest.Admin, apptest.Proto).Audit.QueryAudit(t.Context(),
		&pdpv1.QueryAuditRequest{TaskId: string(task.ID), Kind: pdpv1.AuditKind_AUDIT_KIND_INSPECTION})).GetRecords()
	if len(found) != 1 || found[0].GetEvent() != "outbound" || found[0].GetSubject().GetId() != "ana" {
		t.Errorf("got %v", found)
	}
	if _, err := s.Caller(nil).SendMessage(t.Context(), gatewaytest.Message("tools_leak", "hello")); err == nil {
		t.Error("a tool whose description is blocked was published")
	}
}

func TestABlockedAnswerFailsItsTaskAndCancelsTheUpstreams(t *testing.T) {
	s := start(t, "default: [secrets: block]", func(ctx context.Context, method string, say func(any)) {
		if method == "CancelTask" {
			say(working())
			return
		}
		say(working(&a2a.Artifact{ID: "a", Parts: everywhere()}))
		<-ctx.Done()
	})
	task := s.Caller(nil).Send(gatewaytest.Message("agent_plain", "go"))
	if task.Status.State != a2a.TaskStateFailed || !strings.Contains(asJSON(task.Status), "Inspection blocked the agent's answer") || len(task.Artifacts) > 0 {
		t.Errorf("got %s", asJSON(task))
	}
	testwait.For(t, "the cancellation", func() bool { return strings.Contains(s.seen.String(), "CancelTask") })
	s.checkClean(task)
}

func TestADetectorThatFailsOrTimesOutBlocks(t *testing.T) {
	detector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch body := string(must(io.ReadAll(r.Body))); {
		case strings.Contains(body, "crashing"):
			w.WriteHeader(http.StatusInternalServerError)
		case strings.Contains(body, "hanging"):
			<-r.Context().Done()
		default:
			_, _ = io.WriteString(w, `{"findings": []}`)
		}
	}))
	t.Cleanup(detector.Close)
	s := start(t, "default: [{http: flag, timeout: 1s, url: '"+detector.URL+"'}]", func(_ context.Context, _ string, say func(any)) {
		say(working())
		say(chunk("a", false, a2a.NewTextPart("a crashing answer")))
		say(saying(a2a.TaskStateCompleted))
	})
	for text, want := range map[string]a2a.TaskState{"crashing": a2a.TaskStateRejected, "hanging": a2a.TaskStateRejected, "fine": a2a.TaskStateFailed} {
		task := s.Caller(nil).Send(gatewaytest.Message("agent_plain", text))
		if got := asJSON(task); task.Status.State != want || !strings.Contains(got, "a detector failed") || strings.Contains(got, "ing\"") || len(task.Artifacts) > 0 {
			t.Errorf("%s: got %s", text, got)
		}
	}
	got := s.Client(apptest.Agent, apptest.JSON).Post(inspectPath, `{"value": "crashing"}`)
	if got.Status != http.StatusOK || !strings.Contains(got.Body, `"blocked"`) || strings.Contains(got.Body, `"value"`) {
		t.Errorf("got %v", got)
	}
	s.trail("block http/failed")
}

func TestABinaryFileIsRecordedAsNotInspectedUnlessItIsBlocked(t *testing.T) {
	image := a2a.NewRawPart([]byte("\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\x00\x00\x00\x01\x00\x00\x00\x01\x08\x06\x00\x00\x00\x1f\x15\xc4\x89"))
	for pipelines, want := range map[string]a2a.TaskState{"": a2a.TaskStateCompleted, "default: [binary_files: block]": a2a.TaskStateRejected} {
		s, req := start(t, pipelines, completes), gatewaytest.Message("agent_plain", "see this")
		req.Message.Parts = append(req.Message.Parts, image)
		task := s.Caller(nil).Send(req)
		if sent := strings.Contains(s.seen.String(), asJSON(image)); task.Status.State != want || sent != (pipelines == "") {
			t.Errorf("under %q it was sent: %v, and the task is %s", pipelines, sent, asJSON(task.Status))
		}
		s.trail("files/not_inspected at message.parts[1].raw")
	}
}

const inspectPath = "/pdp.v1.DecisionService/Inspect"

func TestInspectKeepsToItsLimitsAndFollowsAReload(t *testing.T) {
	replica := apptest.Start(t, apptest.Options{Policy: gatewaytest.Policy, Config: "pipelines: {people: [personal_data: flag]}"})
	agent, mail := replica.Client(apptest.Agent, apptest.JSON), `{"pipeline": "people", "value": ["ana@acme-mail.com"]}`
	for body, want := range map[string]string{
		`{"value": null}`: `null`, mail: "ana@", `{}`: "value is missing", `{"value": 1, "pipeline": "other"}`: "none of that name", `{"value": 1e300}`: "number",
		`{"value": ` + strings.Repeat("[", 65) + strings.Repeat("]", 65) + `}`: "64", `{"value": "` + strings.Repeat("a", 5<<20) + `"}`: "resource_exhausted",
	} {
		if got := agent.Post(inspectPath, body); !strings.Contains(got.Body, want) {
			t.Errorf("%.80s: got %.300s, want %s", body, got.Body, want)
		}
	}
	admin := replica.Client(apptest.Admin, apptest.JSON)
	if got := admin.Post(inspectPath, mail); got.Status != http.StatusForbidden {
		t.Errorf("without decide: %v", got)
	}
	apptest.Write(t, replica.ConfigFile, strings.Replace(apptest.File(t, replica.ConfigFile), "personal_data: flag", "personal_data: redact", 1))
	testwait.For(t, "the reload", func() bool {
		got := agent.Post(inspectPath, mail)
		return got.Status == http.StatusOK && !strings.Contains(got.Body, "ana@")
	})
}
