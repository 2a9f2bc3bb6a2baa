package faults

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
)

const (
	replicaCount = 3
	approver     = "dana"
	audience     = "https://gateway.example.com"
)

var policy = fmt.Sprintf(`version: 1
resources:
  doc: {actions: {list: {collection: true}, publish: {collection: true}, print: {collection: true}, copy: {collection: true}, send: {collection: true}}}
roles: {editor: {}}
rules:
  - {id: all, effect: allow, permissions: [doc.list, doc.publish, doc.print, doc.copy, doc.send]}
  - {id: ask, effect: require_approval, permissions: [doc.publish], approvers: {roles: [editor]}}
  - {id: paper, effect: limit, permissions: [doc.print], max: %d, per: [subject], window: 365d}
  - {id: rate, effect: limit, permissions: [doc.copy], max: %[1]d, window: %s}
`, budgetSize, rateWindow)

// fleet is three pdp processes on one Redis deployment, with a gateway to one agent.
type fleet struct {
	*topology
	members  [replicaCount]*member
	issuer   *tokentest.Issuer
	upstream *upstream
}

// member is a replica, whose address and clients change when it is started again.
type member struct {
	*apptest.Replica
	name    string
	clients atomic.Pointer[clients]
}

type clients struct {
	agent, approver, admin *apptest.Client
	url                    string
}

// startFleet takes more lines of configuration.
func startFleet(t *testing.T, top *topology, config ...string) *fleet {
	f := &fleet{topology: top, issuer: tokentest.New(t), upstream: startUpstream(t)}
	deployment := apptest.New(t, apptest.Options{
		Policy: policy,
		Keys:   map[string]string{approver: "person: {id: dana, roles: [editor]}"},
		Config: fmt.Sprintf("%s\nredis: {%s}\nmax_staleness: %s\ngateway: {audience: %q, upstreams: {mail: {a2a: %q, permission: doc.send}}}\n%s",
			f.issuer.Config(), top.settings, maxStaleness, audience, f.upstream.url, strings.Join(config, "\n")),
	})
	for i := range f.members {
		m := &member{Replica: deployment.Launch(), name: fmt.Sprint("replica-", i)}
		// With a Redis user of its own, a replica can be told apart by the proxies.
		check(t, m.Stop())
		apptest.Write(t, m.ConfigFile, strings.Replace(apptest.File(t, m.ConfigFile), "replica-0", m.name, 1))
		m.start()
		f.members[i] = m
	}
	return f
}

func (m *member) start() {
	m.Restart()
	m.clients.Store(&clients{
		agent: m.Client(apptest.Agent, apptest.Proto), approver: m.Client(approver, apptest.Proto), admin: m.Client(apptest.Admin, apptest.Proto),
		url: m.URL,
	})
}

// at returns the clients of a replica. Any number names one.
func (f *fleet) at(replica int) *clients { return f.members[replica%replicaCount].clients.Load() }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
