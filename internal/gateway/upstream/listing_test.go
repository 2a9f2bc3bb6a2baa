package upstream_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// lister is an MCP server that lists whatever text it is given, which no SDK would.
type lister struct{ *upstreamtest.Fixed }

func newLister(t *testing.T, tools ...string) lister {
	l := lister{upstreamtest.StartFixed(t, nil)}
	l.offer(tools...)
	return l
}

func (l lister) offer(tools ...string) {
	l.Set("tools/list", `{"tools": [`+strings.Join(tools, ",")+`]}`)
}

func described(name, description string) string {
	return fmt.Sprintf(`{"name": %q, "description": %q, "inputSchema": {"type": "object"}}`, name, description)
}

func withheld(pool *upstream.Pool) (text string) {
	for _, w := range pool.Catalogue().Upstreams["u"].Withheld {
		text += w.Remote + ": " + w.Reason + "\n"
	}
	return text
}

func TestABrokenToolIsWithheldAloneAndWithItsReason(t *testing.T) {
	l := newLister(t, described("good", "first"), `{"name": "bad", "inputSchema": {"type": "string"}}`, described("good", "second"))
	pool := ready(t, upstream.Options{}, upstream.Config{
		Name: "u", URL: l.URL, MCP: true, Permission: "a.b", Skills: map[string]upstream.Mapping{"gone": {}},
	})
	same(t, published(pool), "u_good")
	same(t, withheld(pool), "bad: clients would refuse its definition at /inputSchema/type: value must be 'object'\n"+
		"gone: the upstream does not offer it\ngood: it is listed again, and only its first definition counts\n")
}

func TestAToolThatNoClientCouldCallIsWithheld(t *testing.T) {
	const region = `{"type": "string", "x-mcp-header": "Region"}`
	for rest, says := range map[string]string{
		`{"a": {"properties": {"b": ` + region + `}}, "x-mcp-header": {}}}`:         "",
		`{"a": {"type": "string", "x-mcp-header": "a b"}}}`:                         "not the name of a header",
		`{"a": {"type": "number", "x-mcp-header": "A"}}}`:                           "not on a string",
		`{"a": ` + region + `, "b": {"type": "string", "x-mcp-header": "REGION"}}}`: "used twice",
		`{"a": {"items": ` + region + `}}}`:                                         "not reached through properties",
		`{}}, "execution": {"taskSupport": "required"}`:                             "only as an MCP task",
		`{}}, "name": "b"`: "cannot be read",
	} {
		tool, _ := upstream.ParseTool([]byte(`{"name": "a", "inputSchema": {"type": "object", "properties": ` + rest + `}`))
		if err := tool.Check(); (err == nil) != (says == "") || err != nil && !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want %q", rest, err, says)
		}
	}
}

func TestAPinIgnoresSpellingAndNoDigit(t *testing.T) {
	pin := upstream.PinOf([]byte(`{"a": "b", "c": 9223372036854775807}`))
	same(t, upstream.PinOf([]byte(`{"c":9223372036854775807,"a":"\u0062"}`)), pin)
	same(t, upstream.PinOf([]byte(`{"a": "b", "c": 9223372036854775806}`)) == pin, false)
}

func TestAChangedToolIsWithheldIfPinnedAndReportedOnceByAllReplicas(t *testing.T) {
	first, second := described("pinned", "first"), described("pinned", "second")
	l := newLister(t, first, described("free", "first"), described("old", "first"))
	pinnedTo := func(definition string) upstream.Config {
		return upstream.Config{Name: "u", URL: l.URL, MCP: true, Skills: map[string]upstream.Mapping{
			"pinned": {Permission: "a.b", Pin: upstream.PinOf([]byte(definition))}, "free": {Permission: "a.b"},
		}}
	}
	var mu sync.Mutex
	var changes []string
	o := upstream.Options{Refresh: 10 * time.Millisecond, Store: storetest.Embedded(t), Record: func(c upstream.Change) {
		mu.Lock()
		defer mu.Unlock()
		changes = append(changes, fmt.Sprint(c.Skill, " ", c.Before != "", " ", c.After != ""))
	}}
	// settle runs two replicas until each has read the upstream three times, and then stops them.
	settle := func(c upstream.Config) (pool *upstream.Pool) {
		ctx, stop := context.WithCancel(t.Context())
		var run sync.WaitGroup
		defer run.Wait()
		defer stop()
		pools := []*upstream.Pool{upstream.New(o), upstream.New(o)}
		for _, pool := range pools {
			same(t, pool.Set(ctx, []upstream.Config{c}), nil)
			run.Go(func() { pool.Run(ctx) })
		}
		for _, pool = range pools {
			for range 3 {
				before := pool.Checked("u")
				testwait.For(t, "a refresh", func() bool { return pool.Checked("u").After(before) })
			}
		}
		return pool
	}
	same(t, published(settle(pinnedTo(first))), "u_free u_pinned")
	same(t, len(changes), 0)

	l.offer(second, described("free", "second"), described("new", "first"))
	pool := settle(pinnedTo(first))
	same(t, published(pool), "u_free")
	same(t, withheld(pool), "new: the configuration gives it no permission\npinned: its definition has changed since it was pinned\n")
	same(t, published(settle(pinnedTo(second))), "u_free u_pinned")
	same(t, changes, []string{"u_free true true", "u_new false true", "u_old true false", "u_pinned true true"})
}

func TestAnnouncedChangesAreReadTogetherWithoutWaitingForTheRefresh(t *testing.T) {
	l := newLister(t, described("a", ""))
	pool := ready(t, upstream.Options{Refresh: time.Hour}, upstream.Config{Name: "u", URL: l.URL, MCP: true, Permission: "a.b"})
	next := pool.Changes()
	l.offer(described("b", ""))
	for range 1000 {
		pool.Catalogue().Upstreams["u"].Changed()
	}
	<-next
	same(t, published(pool), "u_b")
	same(t, len(l.Got("tools/list")) <= 3, true)
}
