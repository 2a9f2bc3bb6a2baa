package telemetry

import (
	"context"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// OK is the code of a call that did not fail.
const OK connect.Code = 0

// Route measures the calls of one procedure.
type Route struct {
	t     *Telemetry
	name  string
	start []trace.SpanStartOption
	// ends holds the labels for each code.
	ends [connect.CodeUnauthenticated + 1][]metric.RecordOption
}

// Route is for start-up. The name becomes a label, so no part of it may come from a caller.
func (t *Telemetry) Route(name string) *Route {
	r := &Route{t: t, name: strings.TrimPrefix(name, "/")}
	r.start = []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(attribute.String("pdp.procedure", r.name))}
	for code := range r.ends {
		r.ends[code] = []metric.RecordOption{labels("procedure", r.name, "code", codeWord(connect.Code(code)))}
	}
	return r
}

func codeWord(code connect.Code) string {
	if code == OK {
		return "ok"
	}
	return code.String()
}

// Header is a request's headers: an http.Header or a *connect.Header.
type Header interface{ Get(name string) string }

// Call is one that has started, and must be ended.
type Call struct {
	route   *Route
	started time.Time
	span    trace.Span
}

// Start returns a context that holds the call's span or, if spans are not exported, any that the caller named. In that
// case it allocates only for a caller that named one.
func (r *Route) Start(ctx context.Context, header Header) (context.Context, Call) {
	c := Call{route: r, started: r.t.config.Now()}
	if parent := header.Get("Traceparent"); parent != "" {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": parent, "tracestate": header.Get("Tracestate")})
	}
	if r.t.tracer != nil {
		ctx, c.span = r.t.tracer.Start(ctx, r.name, r.start...)
	}
	return ctx, c
}

// End takes a code and no error, whose message can quote the request.
func (c Call) End(code connect.Code) {
	t := c.route.t
	if int(code) >= len(c.route.ends) {
		code = connect.CodeUnknown
	}
	t.duration.Record(context.Background(), t.config.Now().Sub(c.started).Seconds(), c.route.ends[code]...)
	if code != OK {
		t.failedCalls.Add(context.Background(), 1, labels("code", codeWord(code)))
	}
	if code == connect.CodeUnauthenticated {
		t.failedAuthentications.Add(context.Background(), 1)
	}
	if c.span == nil || !c.span.IsRecording() {
		return
	}
	c.span.SetAttributes(attribute.String("pdp.code", codeWord(code)))
	switch code {
	case connect.CodeUnknown, connect.CodeDeadlineExceeded, connect.CodeUnimplemented, connect.CodeInternal,
		connect.CodeUnavailable, connect.CodeDataLoss:
		c.span.SetStatus(codes.Error, "")
	default: // The server did not fail.
	}
	c.span.End()
}
