package realmcp

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

type object = map[string]any

// A driver is a process that runs one language's clients for all the tests. It reads one command on each line, and
// performs commands concurrently. A command's method is one of MCP's, or one of these:
//
//	connect  opens the connection
//	listen   asks for notifications, with the filter of subscriptions/listen, in whichever way the protocol version has
//	cancel   cancels the command whose id is given
//	close    ends the session
//
// It writes one line for each command's outcome, and one for each notification or request that a server sends.
type driver struct {
	program, script string

	once   sync.Once
	cmd    *exec.Cmd
	input  io.WriteCloser
	errors apptest.Log
	lastID atomic.Int64

	mu       sync.Mutex
	outcomes map[int64]line
	events   map[int64][]line
	ended    error
}

type command struct {
	ID         int64  `json:"id"`
	Connection int64  `json:"connection"`
	Method     string `json:"method"`
	Params     object `json:"params"`
	Progress   bool   `json:"progress"`
}

// line is a command's outcome if it has an ID, and otherwise something that a server sent on a connection.
type line struct {
	ID, Connection int64
	Result, Params object
	Error, Method  string
}

var (
	typescript = &driver{program: "node", script: "testdata/driver.mjs"}
	python     = &driver{program: "../../../clients/python/.venv/bin/python", script: "testdata/driver.py"}
)

func TestMain(m *testing.M) {
	code := m.Run()
	for _, d := range []*driver{typescript, python} {
		if d.cmd != nil && d.cmd.Process != nil {
			_ = d.input.Close()
			_ = d.cmd.Wait() // A driver that ended early has failed its tests already.
		}
	}
	os.Exit(code)
}

func (d *driver) start() {
	d.outcomes, d.events = map[int64]line{}, map[int64][]line{}
	d.cmd = exec.Command(d.program, d.script) //nolint:noctx // It outlives each test, and ends when its input does.
	d.cmd.Stderr = &d.errors
	d.input, _ = d.cmd.StdinPipe() // These fail only if the pipe is set already.
	output, _ := d.cmd.StdoutPipe()
	if d.ended = d.cmd.Start(); d.ended != nil {
		return
	}
	go func() {
		for lines, ended := json.NewDecoder(output), error(nil); ended == nil; {
			var l line
			ended = lines.Decode(&l)
			d.mu.Lock()
			if d.ended = ended; l.ID != 0 {
				d.outcomes[l.ID] = l
			} else {
				d.events[l.Connection] = append(d.events[l.Connection], l)
			}
			d.mu.Unlock()
		}
	}()
}

// A client is one of the official libraries, speaking either MCP 2026-07-28 or the older protocol that has sessions.
type client struct {
	name   string
	driver *driver
	major  int
	modern bool
}

var clients = []client{
	{"typescript_1", typescript, 1, false},
	{"typescript_2", typescript, 2, false},
	{"typescript_2_modern", typescript, 2, true},
	{"python", python, 2, false},
	{"python_modern", python, 2, true},
}

// eachClient runs a subtest for each client.
func eachClient(t *testing.T, test func(*testing.T, client)) {
	for _, c := range clients {
		t.Run(c.name, func(t *testing.T) { test(t, c) })
	}
}

// answers are what every client says when a server asks its user or its model.
var answers = object{
	"elicitation/create":     object{"action": "accept", "content": object{"name": "Ana", "check": true}},
	"sampling/createMessage": object{"role": "assistant", "model": "scripted", "content": object{"type": "text", "text": "Forty-two."}},
}

// A connection is one client's connection to a server or to the gateway. Its methods fail the test on an error.
type connection struct {
	t      *testing.T
	driver *driver
	number int64
	// prefix is what the gateway puts before the names of tools and prompts.
	prefix string
	// greeting has the server's instructions and capabilities.
	greeting object
}

// connect opens a connection that lasts until the test ends.
func (c client) connect(t *testing.T, to address, token string) *connection {
	t.Helper()
	c.driver.once.Do(c.driver.start)
	conn := &connection{t: t, driver: c.driver, number: c.driver.lastID.Add(1)}
	conn.greeting = conn.ask("connect", object{
		"major": c.major, "modern": c.modern, "url": to.url, "command": to.command, "token": token, "answers": answers,
	})
	t.Cleanup(func() { conn.ask("close", nil) })
	return conn
}

// in returns the same connection for a subtest.
func (c connection) in(t *testing.T) *connection {
	c.t = t
	return &c
}

// send starts a command, and returns its id.
func (c *connection) send(method string, params object, progress bool) int64 {
	if params == nil {
		params = object{}
	}
	id := c.driver.lastID.Add(1)
	c.driver.mu.Lock()
	defer c.driver.mu.Unlock()
	_ = json.NewEncoder(c.driver.input).Encode(command{id, c.number, method, params, progress}) // outcome reports a driver's end.
	return id
}

// outcome waits for a command to end.
func (c *connection) outcome(id int64) (l line) {
	c.t.Helper()
	var ended error
	testwait.For(c.t, "the client to be answered", func() (found bool) {
		c.driver.mu.Lock()
		defer c.driver.mu.Unlock()
		l, found = c.driver.outcomes[id]
		ended = c.driver.ended
		return found || ended != nil
	})
	if ended != nil {
		c.t.Fatalf("%s has ended (has `make real-mcp sdks` run?): %v\n%s", c.driver.script, ended, &c.driver.errors)
	}
	return l
}

// try returns a command's outcome, which may be an error.
func (c *connection) try(method string, params object) line {
	c.t.Helper()
	return c.outcome(c.send(method, params, false))
}

func (c *connection) ask(method string, params object) object {
	c.t.Helper()
	l := c.try(method, params)
	if l.Error != "" {
		c.t.Fatalf("%s %s: %s", method, show(params["name"]), l.Error)
	}
	return l.Result
}

// call returns a tool's result, which may be an error result.
func (c *connection) call(tool string, arguments object) object {
	c.t.Helper()
	return c.ask("tools/call", object{"name": c.prefix + tool, "arguments": arguments})
}

// use returns the text of a tool's result, which must be a success.
func (c *connection) use(tool string, arguments object) string {
	c.t.Helper()
	result := c.call(tool, arguments)
	if result["isError"] == true {
		c.t.Fatalf("%s failed: %s", tool, show(result))
	}
	return text(result)
}

// received returns the params of each notification or request with this method that the client has had.
func (c *connection) received(method string) (all []object) {
	c.driver.mu.Lock()
	defer c.driver.mu.Unlock()
	for _, event := range c.driver.events[c.number] {
		if event.Method == method {
			all = append(all, event.Params)
		}
	}
	return all
}

// await returns the params of the first notification with this method, once there is one.
func (c *connection) await(method string) object {
	c.t.Helper()
	testwait.For(c.t, method, func() bool { return len(c.received(method)) > 0 })
	return c.received(method)[0]
}

// list returns a list's items by one of their members.
func (c *connection) list(method, items, key string) map[string]object {
	c.t.Helper()
	all := map[string]object{}
	for _, item := range objects(c.ask(method, nil)[items]) {
		all[fmt.Sprint(item[key])] = item
	}
	return all
}

func (c *connection) tools() map[string]object {
	c.t.Helper()
	return c.list("tools/list", "tools", "name")
}

func objects(list any) (all []object) {
	items, _ := list.([]any)
	for _, item := range items {
		all = append(all, item.(object))
	}
	return all
}

// text joins the text blocks of a tool's result.
func text(result object) (all string) {
	for _, block := range objects(result["content"]) {
		words, _ := block["text"].(string)
		all += words
	}
	return all
}

// show returns a value as JSON with sorted keys, so that equal values are equal strings.
func show(value any) string {
	encoded, _ := json.Marshal(value) // Every value here came from JSON or is a literal.
	return string(encoded)
}
