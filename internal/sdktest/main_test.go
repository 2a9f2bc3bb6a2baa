// Package sdktest tests the Go SDK against a real server. These tests are not in clients/go, because go mod tidy would
// then add all of the server's dependencies to the go.sum of every program that uses the SDK.
package sdktest

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/internal/app"
)

const (
	agentKey    = "the-key-of-the-agent-in-these-tests"
	approverKey = "the-key-of-dana-in-these-tests"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// serve starts a real server on the blog policy, with its state in dir.
func serve(dir, listen string) (url string, stop func()) {
	config := filepath.Join(dir, "pdp.yaml")
	text := fmt.Sprintf(`{listen: %q, policy: %q, data_dir: state, keys: [
  {name: agent, sha256: "%x", can: [decide, assert]},
  {name: dana, sha256: "%x", person: {id: dana, tenant: acme, roles: [editor]}}]}`,
		listen, must(filepath.Abs("../../examples/blog")), sha256.Sum256([]byte(agentKey)), sha256.Sum256([]byte(approverKey)))
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		panic(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	server := must(app.Start(ctx, app.Options{ConfigPath: config, Log: slog.New(slog.DiscardHandler)}))
	return server.URL(), func() {
		cancel()
		if err := server.Wait(); err != nil {
			panic(err)
		}
	}
}

// ownServer starts a server with empty budgets for one test.
func ownServer(t *testing.T) string {
	url, stop := serve(t.TempDir(), "127.0.0.1:0")
	t.Cleanup(stop)
	return url
}

func connect(t *testing.T, url, key string, options ...pdp.Option) *pdp.Client {
	client := must(pdp.New(url, key, options...))
	t.Cleanup(client.Close)
	return client
}

// network stands between a client and its server.
type network func(*http.Request) (*http.Response, error)

func (n network) Do(req *http.Request) (*http.Response, error) { return n(req) }

// forward sends the request on a connection of its own, so that none is left to delay a server's stop.
func forward(req *http.Request) (*http.Response, error) {
	req.Close = true
	return http.DefaultClient.Do(req)
}

type Post struct {
	ID       string `json:"id"`
	OrgID    string `json:"orgId"`
	AuthorID string `json:"authorId"`
	Locked   bool   `json:"locked"`
}

func refund(amount float64) *pdp.Request {
	return &pdp.Request{
		Subject:    &pdp.Subject{Id: "sam", Tenant: "acme", Roles: []string{"support"}},
		Permission: "refund.create",
		Arguments:  pdp.MustObject(map[string]any{"amount": amount}),
	}
}

// publish needs dana's approval.
func publish(id string) *pdp.Request {
	return &pdp.Request{
		Subject:    &pdp.Subject{Id: "eli", Tenant: "acme", Roles: []string{"editor"}},
		Actor:      &pdp.Actor{Id: "writer-bot"},
		Delegation: &pdp.Delegation{Scopes: []string{"post:publish"}},
		Permission: "post.publish",
		Data:       pdp.MustObject(Post{ID: id, OrgID: "acme", AuthorID: "eli"}),
	}
}
