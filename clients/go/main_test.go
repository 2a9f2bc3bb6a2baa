package pdp_test

import (
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

const agentKey, approverKey = "the-key-of-the-agent-in-these-tests", "the-key-of-dana-in-these-tests"

// TestMain runs the server that the examples find through the environment. It builds the binary, since importing the
// server would add its dependencies to every user's go.sum. The SDK's other tests are in internal/sdktest.
func TestMain(m *testing.M) {
	dir := must(os.MkdirTemp("", "pdp-client-"))
	defer os.RemoveAll(dir)
	binary, config := filepath.Join(dir, "pdp.exe"), filepath.Join(dir, "pdp.yaml")
	if output, err := exec.Command("go", "build", "-o", binary, "../../cmd/pdp").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, output))
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	address := listener.Addr().String()
	check(listener.Close())
	check(os.WriteFile(config, fmt.Appendf(nil, `{listen: %q, policy: %q, data_dir: state, keys: [
  {name: agent, sha256: "%x", can: [decide, assert]},
  {name: dana, sha256: "%x", person: {id: dana, tenant: acme, roles: [editor]}}]}`,
		address, must(filepath.Abs("../../examples/blog")), sha256.Sum256([]byte(agentKey)), sha256.Sum256([]byte(approverKey))), 0o600))
	server := exec.Command(binary, "serve", "--config", config)
	server.Stderr = os.Stderr
	check(server.Start())
	defer func() { _, _ = server.Process.Kill(), server.Wait() }()
	ready := func() bool {
		res, err := http.Get("http://" + address + "/readyz")
		return err == nil && res.Body.Close() == nil && res.StatusCode == http.StatusOK
	}
	if !testwait.Until(ready) {
		panic("the server did not become ready")
	}
	check(os.Setenv("PDP_URL", "http://"+address))
	check(os.Setenv("PDP_KEY", agentKey))
	m.Run()
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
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
