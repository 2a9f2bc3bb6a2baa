package realmcp

import (
	"bytes"
	"encoding/json"
	"flag"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

var bypass = flag.Bool("direct", false,
	"connect to the servers without the gateway, to tell a fault of the gateway from a change in a server or a client")

// address is where a client connects: a URL, or a command that it starts.
type address struct {
	url     string
	command []string
}

// A server is a real MCP server behind a pass-through that records each message that it is sent.
type server struct {
	address
	record string
}

// message is a JSON-RPC message as a server received it.
type message struct {
	ID     any
	Method string
	Params object
}

// received returns the messages with this method that the server has had, from any client.
func (s server) received(t *testing.T, method string) (all []message) {
	// Decoding stops at the end, or at a message that is still being written.
	for messages := json.NewDecoder(strings.NewReader(apptest.File(t, s.record))); ; {
		var m message
		if messages.Decode(&m) != nil {
			return all
		}
		if m.Method == method {
			all = append(all, m)
		}
	}
}

func newRecord(t *testing.T) string {
	record := filepath.Join(t.TempDir(), "received")
	apptest.Write(t, record, "")
	return record
}

func script(t *testing.T, name string) string {
	return apptest.Path(t, "internal/gateway/realmcp/testdata/node_modules/"+name)
}

// overStdio returns a server that each client, or the gateway, starts for itself.
func overStdio(t *testing.T, command ...string) server {
	record := newRecord(t)
	return server{address{command: append([]string{"sh", "-c", `tee -a "$0" | "$@"`, record}, command...)}, record}
}

var listening = regexp.MustCompile(`Listening on (http://\S+)\s`)

// overHTTP starts a server that prints where it listens.
func overHTTP(t *testing.T, command ...string) server {
	cmd, output := exec.CommandContext(t.Context(), command[0], command[1:]...), new(apptest.Log)
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.TempDir(), output, output
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 5*time.Second
	must(t, cmd.Start())
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() { // Wait reports the signal that ends the server.
			t.Logf("the server printed:\n%.2000s", output)
		}
	})
	testwait.For(t, "the server to listen (has `make real-mcp` run?)", func() bool { return listening.MatchString(output.String()) })
	target, err := url.Parse(listening.FindStringSubmatch(output.String())[1])
	must(t, err)

	record := newRecord(t)
	file, err := os.OpenFile(record, os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	proxy := passThrough(t, func(r *httputil.ProxyRequest) {
		if r.SetURL(target); r.Out.Body != nil {
			body, _ := io.ReadAll(r.Out.Body) // A message that is lost here fails the test that looks for it.
			_, _ = file.Write(body)
			r.Out.Body = io.NopCloser(bytes.NewReader(body))
		}
	})
	t.Cleanup(func() { _ = file.Close() })
	return server{address{url: proxy + "/mcp"}, record}
}

// passThrough starts a reverse proxy, and returns its URL.
func passThrough(t *testing.T, rewrite func(*httputil.ProxyRequest)) string {
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: rewrite, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0)})
	t.Cleanup(func() {
		proxy.CloseClientConnections()
		proxy.Close()
	})
	return proxy.URL
}

func filesystem(t *testing.T, folder string) server {
	return overStdio(t, "node", script(t, "@modelcontextprotocol/server-filesystem/dist/index.js"), folder)
}

var transports = []string{"stdio", "http"}

// eachTransport runs a parallel subtest for each transport.
func eachTransport(t *testing.T, test func(t *testing.T, transport string)) {
	t.Parallel()
	for _, transport := range transports {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			test(t, transport)
		})
	}
}

func everything(t *testing.T, transport string) server {
	// The tool that compresses a file would otherwise fetch a URL from any host.
	node := []string{"env", "GZIP_ALLOWED_DOMAINS=127.0.0.1", "node"}
	main := script(t, "@modelcontextprotocol/server-everything/dist/index.js")
	if transport == "stdio" {
		return overStdio(t, append(node, main, "stdio")...)
	}
	return overHTTP(t, append(node, "--import", script(t, "../loopback.mjs"), main, "streamableHttp")...)
}

func playwright(t *testing.T, transport string) server {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("%v; run `make browser`", err)
	}
	home := t.TempDir()
	command := []string{
		"env", "HOME=" + home, "node", script(t, "@playwright/mcp/cli.js"),
		"--headless", "--isolated", "--no-sandbox", "--executable-path", chromium, "--output-dir", home,
	}
	if transport == "stdio" {
		return overStdio(t, command...)
	}
	return overHTTP(t, append(command, "--host", "127.0.0.1", "--port", "0")...)
}

// upstreamName is the name that each test's server has in the gateway.
const upstreamName = "real"

// entry returns the server's entry under gateway.upstreams, with more keys in YAML's flow style.
func (s server) entry(keys string) string {
	where := "mcp: " + show(s.url)
	if s.url == "" {
		where = "command: " + show(s.command)
	}
	return upstreamName + ": {" + where + ", permission: agent.ask, " + keys + "}"
}

// A stage is a server behind a gateway.
type stage struct {
	server
	gateway *gatewaytest.Gateway
	// front is where clients reach the gateway.
	front string
}

func (s server) behindGateway(t *testing.T, keys string) stage {
	if *bypass {
		return stage{server: s}
	}
	g := gatewaytest.Start(t, gatewaytest.Options{Upstreams: s.entry(keys)})
	return stage{s, g, g.URL}
}

// connect connects to the gateway as a person who is named after the test, and so is no other test's caller.
func (s stage) connect(t *testing.T, c client) *connection {
	t.Helper()
	return s.connectAs(t, c, strings.ReplaceAll(t.Name(), "/", "."))
}

func (s stage) connectAs(t *testing.T, c client, subject string) *connection {
	t.Helper()
	if *bypass {
		return s.direct(t, c)
	}
	conn := c.connect(t, address{url: s.front + "/mcp"}, s.gateway.Token(tokentest.Claims{"sub": subject}))
	conn.prefix = upstreamName + "_"
	return conn
}

// direct connects to the server itself. None of the npm servers speaks 2026-07-28.
func (s server) direct(t *testing.T, c client) *connection {
	t.Helper()
	c.modern = false
	return c.connect(t, s.address, "")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantContains(t *testing.T, what, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("%s lacks %q: %.2000s", what, want, got)
		}
	}
}

func wantEqual(t *testing.T, what string, got, want any) {
	t.Helper()
	if show(got) != show(want) {
		t.Errorf("%s\n got %.3000s\nwant %.3000s", what, show(got), show(want))
	}
}
