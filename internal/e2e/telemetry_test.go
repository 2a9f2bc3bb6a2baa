package e2e

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	logsv1 "go.opentelemetry.io/proto/otlp/logs/v1"
	metricsv1 "go.opentelemetry.io/proto/otlp/metrics/v1"
	tracev1 "go.opentelemetry.io/proto/otlp/trace/v1"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/telemetry/otlptest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

const (
	callersTrace = "11112222333344445555666677778888"
	callersSpan  = "aaaabbbbccccdddd"
	traceparent  = "00-" + callersTrace + "-" + callersSpan + "-01"

	listEvaluation = `{"subject": {"type": "user", "id": "ana", "properties": {"tenant": "acme", "roles": ["member"]}},
		"action": {"name": "list"}, "resource": {"type": "post", "id": "all"}}`
)

// collector is where replicas that start from now on send every signal.
func collector(t *testing.T, protocol string) *otlptest.Receiver {
	receiver := otlptest.Start(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
	return receiver
}

func eachOTLPProtocol(t *testing.T, test func(*testing.T, *otlptest.Receiver)) {
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol[:4], func(t *testing.T) { test(t, collector(t, protocol)) })
	}
}

// logsWith returns the log records whose bodies hold a text, once there are some.
func logsWith(t *testing.T, receiver *otlptest.Receiver, text string) (found []*logsv1.LogRecord) {
	t.Helper()
	testwait.For(t, "a log record with "+text, func() bool {
		found = slices.DeleteFunc(slices.Clone(receiver.Received().Logs), func(r *logsv1.LogRecord) bool {
			return !strings.Contains(r.GetBody().GetStringValue(), text)
		})
		return len(found) > 0
	})
	return found
}

func scrape(replica *apptest.Replica) string {
	return replica.Client(apptest.Admin, apptest.JSON).Get("/metrics").Body
}

func TestACollectorGetsSpansMetricsAndLogs(t *testing.T) {
	eachOTLPProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=security")
		t.Setenv("OTEL_SERVICE_NAME", "pdp-east")
		t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "region=north-pole")
		replica := apptest.Start(t, blog(t))
		client := replica.Client(apptest.Agent, apptest.JSON)
		client.Post(decidePath, strings.Replace(list, "post.list", "post.fly", 1), "Traceparent", traceparent)
		client.Post(evaluationPath, listEvaluation, "Traceparent", traceparent)
		client.Post(decidePath+"Batch", `{"requests": [`+list+`,`+list+`]}`)
		denial := logsWith(t, receiver, "post.fly")[0]
		if denial.GetEventName() != "pdp.audit.decision" || hex.EncodeToString(denial.GetTraceId()) != callersTrace {
			t.Errorf("the denial's log record is %v", denial)
		}
		check(t, replica.Stop())

		got := receiver.Received()
		var spans []string
		for _, s := range got.Spans {
			joined := hex.EncodeToString(s.GetTraceId()) == callersTrace && hex.EncodeToString(s.GetParentSpanId()) == callersSpan
			line := fmt.Sprint(s.GetName(), " ", s.GetKind() == tracev1.Span_SPAN_KIND_SERVER, joined, len(s.GetEvents()))
			for _, name := range []string{"pdp.code", "pdp.permission", "pdp.outcome", "pdp.reason"} {
				line += " " + otlptest.Text(s.GetAttributes(), name)
			}
			spans = append(spans, strings.TrimSpace(line))
		}
		if !slices.Equal(spans, []string{
			"pdp.v1.DecisionService/Decide true true 0 ok post.fly denied unknown_permission",
			"POST /access/v1/evaluation true true 0 ok post.list granted none",
			"pdp.v1.DecisionService/DecideBatch true false 2 ok",
		}) {
			t.Fatalf("the spans are %q", spans)
		}
		if id := otlptest.Text(got.Spans[0].GetAttributes(), "pdp.decision.id"); id == "" || id != otlptest.Text(denial.GetAttributes(), "pdp.decision.id") {
			t.Errorf("the span's decision id is %q", id)
		}
		for _, name := range []string{"pdp.decisions", "pdp.call.duration", "pdp.ready", "pdp.audit.backlog", "go_goroutines", "process_cpu_seconds_total"} {
			if !slices.ContainsFunc(got.Metrics, func(m *metricsv1.Metric) bool { return m.GetName() == name }) {
				t.Errorf("no metric %s", name)
			}
		}
		if raw := string(got.Raw); got.Headers.Get("X-Team") != "security" || !strings.Contains(raw, "pdp-east") || !strings.Contains(raw, "north-pole") {
			t.Errorf("a header or a resource attribute is missing; the headers are %v", got.Headers)
		}
	})
}

func TestLogsStartWithTheChainAndOutlastAnOutageAndARestart(t *testing.T) {
	eachOTLPProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		t.Setenv("OTEL_TRACES_EXPORTER", "none")
		t.Setenv("OTEL_METRICS_EXPORTER", "none")
		t.Setenv("OTEL_LOGS_EXPORTER", "none")
		replica := apptest.Start(t, blog(t))
		decide := func() string { return replica.Client(apptest.Agent, apptest.JSON).Decide(list).GetId() }
		ids := []string{decide()}
		t.Setenv("OTEL_LOGS_EXPORTER", "otlp")
		replica.Restart()
		ids = append(ids, decide())
		logsWith(t, receiver, ids[1])
		// The records are counted once the replica has the collector's answer.
		testwait.For(t, "the answer", func() bool {
			return strings.Contains(scrape(replica), fmt.Sprintf("pdp_audit_logs_sent_total %d\n", len(receiver.Received().Logs)))
		})

		receiver.Down.Store(true)
		ids = append(ids, decide())
		replica.Log.Await("telemetry could not be sent")
		ids = append(ids, decide())
		replica.Restart()
		replica.Log.Await("telemetry could not be sent")
		if ready := replica.Client("", apptest.JSON).Get("/readyz"); ready.Status != http.StatusOK {
			t.Errorf("during the outage /readyz gives %v", ready)
		}
		receiver.Down.Store(false)
		for _, id := range append(ids, decide()) {
			if records := logsWith(t, receiver, id); len(records) != 1 {
				t.Errorf("%s came %d times", id, len(records))
			}
		}

		receiver.Objecting.Store(true)
		objected := decide()
		replica.Log.Await("objected to some")
		logsWith(t, receiver, decide())
		if records := logsWith(t, receiver, objected); len(records) != 1 {
			t.Errorf("a batch that was taken in part came %d times", len(records))
		}
	})
}

func TestOneReplicaSendsTheLogsAndAnotherTakesOver(t *testing.T) {
	receiver := collector(t, "grpc")
	o := newOffice(t, "")
	first := o.Launch()
	logsWith(t, receiver, "started")
	second := o.Start()
	client := second.Client(apptest.Agent, apptest.JSON)
	// More than a request to the collector may hold.
	for range 8 {
		client.Post(decidePath+"Batch", `{"defaults": `+list+`, "requests": [{}`+strings.Repeat(",{}", 999)+`]}`)
	}
	logsWith(t, receiver, client.Decide(list).GetId())
	if n := len(logsWith(t, receiver, "AUDIT_KIND_DECISION")); n != 8001 || strings.Contains(scrape(second), "pdp_audit_logs_sent") {
		t.Errorf("%d decisions came, or the second replica sent some", n)
	}
	first.Kill()
	logsWith(t, receiver, client.Decide(list).GetId())
}

func TestTelemetryHoldsNoCredentialAndNoValueThatIsNotRecorded(t *testing.T) {
	receiver := collector(t, "http/protobuf")
	o := newOffice(t, "")
	replica := o.Start()
	agent, token := replica.Client(apptest.Agent, apptest.JSON), o.listingWith("id").GetAccessToken()
	for _, credential := range []string{token, token + "CANARY", "pdp_CANARY"} {
		replica.Client("guard", apptest.JSON).Post(decidePath, `{"permission": "post.list", "accessToken": "`+credential+`"}`)
		agent.Post(decidePath, list, "Authorization", "Bearer "+credential)
	}
	agent.Post(decidePath+"?CANARY", `{"CANARY": 1}`, "Baggage", "a=CANARY", "User-Agent", "CANARY", "Traceparent", "CANARY")
	agent.Post(evaluationPath, strings.Replace(listEvaluation, `"tenant"`, `"unread": "CANARY", "tenant"`, 1))
	agent.Decide(strings.Replace(refund, "300", `300, "iban": ["CANARY"]`, 1))
	agent.Decide(strings.Replace(bigRefund, "600}", `600, "iban": "CANARY", "note": "CANARY"}, "context": {"unread": "CANARY"}`, 1))
	last := agent.Decide(strings.Replace(publish, `"authorId"`, `"body": "CANARY", "authorId"`, 1))
	logsWith(t, receiver, last.GetId())
	scraped := scrape(replica)
	check(t, replica.Stop())

	got := receiver.Received()
	if len(got.Spans) != 12 || len(got.Metrics) == 0 {
		t.Errorf("%d spans and %d metrics came", len(got.Spans), len(got.Metrics))
	}
	all := string(got.Raw) + scraped + replica.Log.String()
	wantNone(t, "the telemetry", all, "CANARY", token[len(token)-24:], o.Key(apptest.Agent), o.Key("guard"), o.Key(apptest.Admin))
}

func TestWithNoCollectorMetricsAreServedAndTheCallersTraceIsRecorded(t *testing.T) {
	otlptest.ClearEnv(t)
	replica := apptest.Start(t, blog(t))
	agent, admin := replica.Client(apptest.Agent, apptest.JSON), replica.Client(apptest.Admin, apptest.JSON)
	for key, want := range map[string]int{"": http.StatusUnauthorized, apptest.Agent: http.StatusForbidden} {
		if got := replica.Client(key, apptest.JSON).Get("/metrics"); got.Status != want || strings.Contains(got.Body, "pdp_ready") {
			t.Errorf("key %q gets %v", key, got)
		}
	}
	agent.Post(decidePath, list, "Traceparent", traceparent)
	for i := range 20 {
		agent.Decide(fmt.Sprintf(`{"subject": {"id": "chosen%d", "tenant": "chosen%[1]d"}, "permission": "chosen.p%[1]d"}`, i))
		agent.Post(fmt.Sprint(decidePath, "chosen", i), "{}")
	}
	agent.Post(decidePath, `{"chosen": 1}`)
	replica.Client("dana", apptest.JSON).Approve(agent.Decide(publish).GetApproval().GetToken())
	reloaded, err := admin.Admin.ReloadPolicy(t.Context(), &pdpv1.ReloadPolicyRequest{})
	check(t, err)

	scraped := scrape(replica)
	for _, want := range []string{
		`pdp_decisions_total{dry_run="false",outcome="granted",reason="none"} 1`,
		`pdp_decisions_total{dry_run="false",outcome="approval_required",reason="none"} 1`,
		`pdp_decisions_total{dry_run="false",outcome="denied",reason="unknown_permission"} 20`,
		`pdp_call_duration_seconds_count{code="ok",procedure="pdp.v1.DecisionService/Decide"} 22`,
		`pdp_call_duration_seconds_count{code="invalid_argument",procedure="pdp.v1.DecisionService/Decide"} 1`,
		`pdp_approval_changes_total{change="requested"} 1`, `pdp_approval_changes_total{change="approved"} 1`,
		`pdp_call_failures_total{code="invalid_argument"} 1`,
		`pdp_authentication_failures_total 1`, `pdp_reloads_total{result="ok"} 1`, `pdp_ready 1`, `pdp_audit_unwritable 0`,
		`pdp_policy_info{revision="` + reloaded.GetPolicyRevision() + `"} 1`,
	} {
		if !strings.Contains(scraped, "\n"+want+"\n") {
			t.Errorf("no %s", want)
		}
	}
	if strings.Contains(scraped, "chosen") {
		t.Error("a caller chose a label")
	}
	page := apptest.File(t, "docs/telemetry.md")
	for _, name := range regexp.MustCompile(`# TYPE (pdp_\w+)`).FindAllStringSubmatch(scraped, -1) {
		if !strings.Contains(page, "`"+name[1]+"`") {
			t.Errorf("the page does not list %s", name[1])
		}
	}
	testwait.For(t, "the caller's trace id on the chain", func() bool {
		return strings.Contains(admin.Post("/pdp.v1.AuditService/QueryAudit", "{}").Body, callersTrace)
	})
}
