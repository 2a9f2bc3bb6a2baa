package telemetry

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/propagation"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/telemetry/otlptest"
)

const (
	traceID = "11112222333344445555666677778888"
	parent  = "00-" + traceID + "-aaaabbbbccccdddd-01"
)

// start takes variables as NAME=value, without their OTEL_ and with OTLP for EXPORTER_OTLP.
func start(tb testing.TB, variables ...string) (*Telemetry, error) {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		tb.Setenv("OTEL_"+strings.Replace(name, "OTLP", "EXPORTER_OTLP", 1), value)
	}
	return New(tb.Context(), Config{Now: time.Now, Log: slog.New(slog.DiscardHandler)})
}

func quiet(tb testing.TB) *Telemetry {
	otlptest.ClearEnv(tb)
	t, err := start(tb)
	if err != nil {
		tb.Fatal(err)
	}
	return t
}

func TestOnlySignalsWithAnEndpointAreSent(t *testing.T) {
	for variables, want := range map[string]string{
		"": "",
		"TRACES_EXPORTER=otlp METRICS_EXPORTER=otlp LOGS_EXPORTER=otlp OTLP_PROTOCOL=grpc": "",
		"OTLP_ENDPOINT=@":                   "traces metrics logs",
		"OTLP_ENDPOINT=@ SDK_DISABLED=TRUE": "",
		"OTLP_ENDPOINT=@ TRACES_EXPORTER=none METRICS_EXPORTER=prometheus": "logs",
		"OTLP_ENDPOINT=@ TRACES_SAMPLER=always_off LOGS_EXPORTER=none":     "metrics",
		"OTLP_TRACES_ENDPOINT=@/v1/traces":                                 "traces",
		"OTLP_METRICS_ENDPOINT=@ OTLP_METRICS_PROTOCOL=grpc":               "metrics",
	} {
		t.Run(variables, func(t *testing.T) {
			receiver := otlptest.Start(t)
			telemetry, err := start(t, strings.Fields(strings.ReplaceAll(variables, "@", receiver.URL))...)
			if err != nil {
				t.Fatal(err)
			}
			// An exporter with no endpoint would dial localhost, so it is its absence that is checked.
			if want == "" && (telemetry.tracer != nil || telemetry.logs != nil || len(telemetry.closers) != 1) {
				t.Fatal("there is an exporter")
			}
			if pushed, err := newMetricExporter(t.Context()); err != nil || (pushed != nil) != strings.Contains(want, "metrics") {
				t.Fatalf("the metric exporter is %v, %v", pushed, err)
			} else if pushed != nil {
				_ = pushed.Shutdown(t.Context())
			}
			_, call := telemetry.Route("test").Start(t.Context(), http.Header{})
			call.End(OK)
			telemetry.Close(t.Context())
			got := receiver.Received()
			for signal, sent := range map[string]bool{"traces": got.Spans != nil, "metrics": got.Metrics != nil, "logs": telemetry.logs != nil} {
				if sent != strings.Contains(want, signal) {
					t.Errorf("%s sent: %v", signal, sent)
				}
			}
			if want == "" && receiver.Connections.Load() > 0 {
				t.Error("the receiver was dialled")
			}
		})
	}
}

func TestAMistakenVariableIsNamedAndItsPasswordIsNot(t *testing.T) {
	for variables, want := range map[string]string{
		"OTLP_ENDPOINT=127.0.0.1:4317":                     "OTEL_EXPORTER_OTLP_ENDPOINT must look like",
		"OTLP_LOGS_ENDPOINT=http://me:hunter2@127.0.0.1:1": "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT must look like",
		"OTLP_ENDPOINT=URL OTLP_PROTOCOL=http/json":        "OTEL_EXPORTER_OTLP_PROTOCOL is",
		"OTLP_ENDPOINT=URL TRACES_EXPORTER=zipkin":         "OTEL_TRACES_EXPORTER is",
		"RESOURCE_ATTRIBUTES=region":                       "OTEL_RESOURCE_ATTRIBUTES must look like",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := start(t, strings.Fields(strings.ReplaceAll(variables, "URL", otlptest.Start(t).URL))...)
			if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestAnHTTPFrontGetsTheCallersTraceAndIsMeasured(t *testing.T) {
	telemetry := quiet(t)
	passedOn, response := http.Header{}, httptest.NewRecorder()
	req := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/anything", nil)
	req.Header = http.Header{"Traceparent": {parent}, "Tracestate": {"vendor=1"}}
	telemetry.Handler("gateway", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		propagation.TraceContext{}.Inject(r.Context(), propagation.HeaderCarrier(passedOn))
		w.WriteHeader(http.StatusUnauthorized)
		w.(http.Flusher).Flush()
	})).ServeHTTP(response, req)
	if passedOn.Get("Traceparent") != parent || passedOn.Get("Tracestate") != "vendor=1" || !response.Flushed {
		t.Errorf("passed on %v; flushed: %v", passedOn, response.Flushed)
	}
	scraped := httptest.NewRecorder()
	telemetry.Prometheus().ServeHTTP(scraped, req)
	for _, want := range []string{`pdp_call_duration_seconds_count{code="unauthenticated",procedure="gateway"} 1`, "pdp_authentication_failures_total 1"} {
		if !strings.Contains(scraped.Body.String(), want) {
			t.Errorf("no %s in\n%s", want, scraped.Body)
		}
	}
}

func oneCall(tb testing.TB, header http.Header) func() {
	telemetry := quiet(tb)
	route := telemetry.Route("/pdp.v1.DecisionService/Decide")
	decision := &pdpv1.Decision{Outcome: pdpv1.Outcome_OUTCOME_GRANTED}
	return func() {
		ctx, call := route.Start(context.Background(), header)
		telemetry.Decided(ctx, decision)
		call.End(OK)
	}
}

func TestACallWithNoTraceAllocatesNothing(t *testing.T) {
	if got := testing.AllocsPerRun(1000, oneCall(t, http.Header{})); got != 0 {
		t.Errorf("got %v allocations, want none", got)
	}
}

func BenchmarkACallWithNoExporter(b *testing.B) {
	for name, header := range map[string]http.Header{"alone": {}, "traceparent": {"Traceparent": {parent}}} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for call := oneCall(b, header); b.Loop(); {
				call()
			}
		})
	}
}
