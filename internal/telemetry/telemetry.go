// Package telemetry reports what a replica does through OpenTelemetry: a span for each call, metrics whose labels no
// caller can choose, and the audit chain as logs. The standard OTEL_* variables configure it, and without an endpoint
// among them it connects to nothing. It sets no global provider.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	bridge "go.opentelemetry.io/contrib/bridges/prometheus"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/exemplar"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

const (
	scope = "github.com/agentpdp/agentpdp"
	// flushGrace is the longest that a collector can hold up a stop.
	flushGrace = 2 * time.Second
)

// Config is what a Telemetry stands on, besides the environment.
type Config struct {
	// Instance tells this replica from the others.
	Instance string
	// Now times calls.
	Now func() time.Time
	Log *slog.Logger
}

// Telemetry is one replica's. It is safe for concurrent use.
type Telemetry struct {
	config   Config
	resource *resource.Resource
	// tracer and logs are nil unless their signal has an endpoint.
	tracer trace.Tracer
	logs   sdklog.Exporter

	instruments
	scrape  http.Handler
	closers []func(context.Context) error
}

// New reads the environment. It does not wait for a collector.
func New(ctx context.Context, config Config) (*Telemetry, error) {
	t := &Telemetry{config: config}
	if err := t.open(ctx); err != nil {
		t.Close(ctx)
		return nil, err
	}
	return t, nil
}

func (t *Telemetry) open(ctx context.Context) (err error) {
	described := []attribute.KeyValue{attribute.String("service.name", "pdp"), attribute.String("service.instance.id", t.config.Instance)}
	if build, ok := debug.ReadBuildInfo(); ok {
		described = append(described, attribute.String("service.version", build.Main.Version))
	}
	if t.resource, err = resource.New(ctx, resource.WithAttributes(described...), resource.WithTelemetrySDK(), resource.WithFromEnv()); err != nil {
		return fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES must look like name=value,name=value: %w", err)
	}
	if err := t.openMetrics(ctx); err != nil {
		return err
	}
	spans, err := newSpanExporter(ctx)
	if err != nil {
		return err
	}
	if spans != nil {
		provider := sdktrace.NewTracerProvider(sdktrace.WithResource(t.resource),
			sdktrace.WithBatcher(reportedSpans{spans, t.reporter("traces")}))
		t.tracer, t.closers = provider.Tracer(scope), append(t.closers, provider.Shutdown)
	}
	if t.logs, err = newLogExporter(ctx); err == nil && t.logs != nil {
		t.closers = append(t.closers, t.logs.Shutdown)
	}
	return err
}

func (t *Telemetry) openMetrics(ctx context.Context) error {
	own, process := prometheus.NewRegistry(), prometheus.NewRegistry()
	process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	t.scrape = promhttp.HandlerFor(prometheus.Gatherers{own, process}, promhttp.HandlerOpts{})
	scraped, err := otelprometheus.New(otelprometheus.WithRegisterer(own), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return fmt.Errorf("set up /metrics: %w", err)
	}
	options := []sdkmetric.Option{
		sdkmetric.WithResource(t.resource), sdkmetric.WithReader(scraped), sdkmetric.WithExemplarFilter(exemplar.AlwaysOffFilter),
	}
	pushed, err := newMetricExporter(ctx)
	if err != nil {
		return err
	}
	if pushed != nil {
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(
			reportedMetrics{pushed, t.reporter("metrics")},
			sdkmetric.WithProducer(bridge.NewMetricProducer(bridge.WithGatherer(process))))))
	}
	provider := sdkmetric.NewMeterProvider(options...)
	t.closers = append(t.closers, provider.Shutdown)
	return t.instruments.open(provider.Meter(scope))
}

// Prometheus serves the metrics in Prometheus's form. It checks no credential.
func (t *Telemetry) Prometheus() http.Handler { return t.scrape }

// Close sends the spans and metrics that are waiting, if the collector takes them soon. ctx may have ended.
func (t *Telemetry) Close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushGrace)
	defer cancel()
	failures := make([]error, len(t.closers))
	var closing sync.WaitGroup
	for i, closer := range t.closers {
		closing.Go(func() { failures[i] = closer(ctx) })
	}
	closing.Wait()
	if err := errors.Join(failures...); err != nil {
		t.config.Log.WarnContext(ctx, "the last spans or metrics were not sent", "error", err)
	}
}
