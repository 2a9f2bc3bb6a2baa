package main

import (
	"context"
	"fmt"

	"github.com/agentpdp/agentpdp/bench/workload"
)

type engine string

const (
	pdp    engine = "pdp"
	opa    engine = "OPA"
	cerbos engine = "Cerbos"
	// reverseProxy is the baseline for the gateway.
	reverseProxy engine = "httputil.ReverseProxy"
)

const (
	batchSize = 50

	opaSingle = "opa/single"
	opaBatch  = "opa/batch"
	baseline  = "gateway/baseline"
)

// row is one line of the report: a server, a load, and what is asked of the result.
type row struct {
	name    string
	engine  engine
	measure func(*scene, context.Context, *result) error
	shape   workload.Shape
	wire    wire
	traffic traffic
	// size is the checks in a call, and callers the calls in flight.
	size, callers int
	token, redis  bool

	// label names the row in the chart, and rival is the row of OPA's that does the same work.
	label, rival string
	targets      []target
}

// allRows begins with OPA, whose peak sets the rate at which latency is measured.
func allRows(o options) []row {
	usual := workload.Shape{Kinds: o.Kinds}
	single := func(name string, e engine, label string, w wire, targets ...target) row {
		return row{
			name: name, engine: e, measure: (*scene).decisions, shape: usual, wire: w, size: 1, callers: 16,
			label: label, rival: opaSingle, targets: targets,
		}
	}
	batch := func(name string, e engine, label string, w wire, targets ...target) row {
		r := single(name, e, label, w, targets...)
		r.size, r.callers, r.rival = batchSize, 4, opaBatch
		return r
	}
	rows := []row{
		single(opaSingle, opa, "JSON", opaWire("granted")),
		batch(opaBatch, opa, "JSON", opaWire("each_granted")),
		single("cerbos/single", cerbos, "gRPC", cerbosWire()),
		batch("cerbos/batch", cerbos, "gRPC", cerbosWire()),
		single("pdp/grpc", pdp, "gRPC", singleWire("grpc"), timesOPA(5), halfOfOPAsTail),
		single("pdp/proto", pdp, "Connect protobuf", singleWire("proto"), timesOPA(3), halfOfOPAsTail),
		single("pdp/json", pdp, "Connect JSON", singleWire("json"), timesOPA(2), halfOfOPAsTail),
		single("pdp/authzen", pdp, "AuthZEN", authZENWire(), timesOPA(2), halfOfOPAsTail),
		batch("pdp/grpc-batch", pdp, "gRPC", batchWire("grpc"), timesOPA(3)),
		batch("pdp/proto-batch", pdp, "Connect protobuf", batchWire("proto"), timesOPA(3)),
		batch("pdp/json-batch", pdp, "Connect JSON", batchWire("json")),
	}
	for _, front := range []string{"grpc", "proto", "json"} {
		r := single("token/"+front, pdp, "", singleWire(front), within(15, "pdp/"+front))
		r.token = true
		rows = append(rows, r)
	}

	alone := func(name string, measure func(*scene, context.Context, *result) error, shape workload.Shape, targets ...target) row {
		r := single(name, pdp, "", singleWire(o.Front), targets...)
		r.measure, r.shape, r.rival = measure, shape, ""
		return r
	}
	decisions := (*scene).decisions
	rows = append(rows,
		alone("kinds/5", decisions, workload.Shape{Kinds: 5}),
		alone("kinds/500", decisions, workload.Shape{Kinds: 500}, residentUnder(100)),
		alone("kinds/5000", decisions, workload.Shape{Kinds: 5000}, within(20, "kinds/5")),
		alone("roles/declared/10", decisions, workload.Shape{Kinds: 5, Roles: 10}),
		alone("roles/declared/10000", decisions, workload.Shape{Kinds: 5, Roles: 10_000}, within(20, "roles/declared/10")),
		alone("roles/rule-each/10", decisions, workload.Shape{Kinds: 5, Roles: 10, RuleEach: true}),
		alone("roles/rule-each/10000", decisions, workload.Shape{Kinds: 5, Roles: 10_000, RuleEach: true}, within(20, "roles/rule-each/10")),
		alone("load/500", (*scene).loadTime, workload.Shape{Kinds: 500}, loadsUnder(0.5)),
		alone("load/5000", (*scene).loadTime, workload.Shape{Kinds: 5000}, loadsUnder(5)),
		alone("reload/500", (*scene).reloads, workload.Shape{Kinds: 500}, noFailures),
	)
	for _, store := range []string{"embedded", "redis"} {
		for _, callers := range []int{1, 64} {
			budget := alone(fmt.Sprintf("budget/%s/%d", store, callers), (*scene).charges, workload.Shape{})
			approval := alone(fmt.Sprintf("approval/%s/%d", store, callers), (*scene).approvals, workload.Shape{})
			if callers > 1 {
				budget.targets = []target{perSecond(3000)}
			}
			for _, r := range []row{budget, approval} {
				r.callers, r.redis = callers, store == "redis"
				rows = append(rows, r)
			}
		}
	}
	return append(rows, gatewayRows()...)
}

func gatewayRows() []row {
	small := func(name string, e engine, version string, targets ...target) row {
		return row{name: name, engine: e, measure: (*scene).toolCalls, traffic: traffic{version: version}, size: 1, callers: 16, targets: targets}
	}
	large := func(name string, payload func() string, inResult bool) row {
		return row{
			name: name, engine: pdp, measure: (*scene).largeCalls, traffic: traffic{withSessions, payload, inResult},
			targets: []target{timesItsSize(10)},
		}
	}
	return []row{
		small(baseline, reverseProxy, withSessions),
		small("gateway/session", pdp, withSessions, timesBaseline(3)),
		small("gateway/stateless", pdp, stateless, timesBaseline(3)),
		large("large/call/string", longString, false), large("large/call/objects", smallObjects, false),
		large("large/result/string", longString, true), large("large/result/objects", smallObjects, true),
	}
}
