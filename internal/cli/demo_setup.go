package cli

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/agentpdp/agentpdp/internal/identity"
)

//go:embed starter/demo.yaml
var demoPolicy string

// demoIssuer names the tokens that the demo signs for its own calls to the gateway, and is their audience too.
const demoIssuer = "urn:agentpdp:demo"

const demoConfig = `%s
issuers: [{issuer: %[2]q, jwks_file: issuer.json}]
gateway:
  name: Acme agents
  audience: %[2]q
  upstreams:
    research: {a2a: %[3]q, permission: research.ask}
`

// demoSetup is what the demo adds to the starter so that the console has something to show: a person who audits, an agent
// behind the gateway, an issuer of tokens, and a clock that can be set back.
type demoSetup struct {
	securityKey string
	signer      jose.Signer
	agent       *http.Server
	clock       func() time.Time
	setBack     atomic.Int64
}

// newDemoSetup adds to the starter's files in dir, and starts the agent on loopback.
func newDemoSetup(dir string, clock func() time.Time) (*demoSetup, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	s := &demoSetup{clock: clock}
	security := keyEntry{Name: "sam", Can: []string{string(identity.Audit), string(identity.Admin)}, Person: &keyPerson{ID: "sam", Tenant: "acme"}}
	key, entry, keyErr := security.generate()
	signer, signerErr := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: private}, new(jose.SignerOptions).WithType("at+jwt"))
	keys, keysErr := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: public}}})
	config, configErr := os.ReadFile(filepath.Join(dir, configFile))
	if err := errors.Join(keyErr, signerErr, keysErr, configErr); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	url := "http://" + listener.Addr().String()
	s.securityKey, s.signer, s.agent = key, signer, &http.Server{Handler: researchAgent(url), ReadHeaderTimeout: time.Minute}
	go func() { _ = s.agent.Serve(listener) }() // It returns at close.
	if err := errors.Join(
		createFile(filepath.Join(dir, "issuer.json"), string(keys)),
		createFile(filepath.Join(dir, "policy", "demo.yaml"), demoPolicy),
		os.WriteFile(filepath.Join(dir, configFile), fmt.Appendf(config, demoConfig, entry, demoIssuer, url), 0o666),
	); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *demoSetup) close() { _ = s.agent.Close() }

func (s *demoSetup) now() time.Time { return s.clock().Add(-time.Duration(s.setBack.Load())) }

// token returns one for an agent that does research for a member.
func (s *demoSetup) token(person, agent string) (string, error) {
	return jwt.Signed(s.signer).Claims(map[string]any{
		"iss": demoIssuer, "aud": demoIssuer, "sub": person, "client_id": agent, "jti": rand.Text(), "exp": s.now().Add(24 * time.Hour).Unix(),
		"tenant": "acme", "roles": []string{"member"}, "scope": "research:ask",
	}).Serialize()
}

// researchAgent finishes each task at once, but asks back when it is sent a question.
func researchAgent(url string) http.Handler {
	execute := func(_ context.Context, call *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
		return func(yield func(a2a.Event, error) bool) {
			end := a2a.TaskStateCompleted
			if parts := call.Message.Parts; len(parts) > 0 && strings.HasSuffix(parts[0].Text(), "?") {
				end = a2a.TaskStateInputRequired
			}
			_ = (call.StoredTask != nil || yield(a2a.NewSubmittedTask(call, call.Message), nil)) &&
				yield(a2a.NewStatusUpdateEvent(call, a2a.TaskStateWorking, nil), nil) && yield(a2a.NewStatusUpdateEvent(call, end, nil), nil)
		}
	}
	mux := http.NewServeMux()
	mux.Handle("POST /", a2asrv.NewJSONRPCHandler(a2asrv.NewHandler(a2asrv.AgentExecutorFunc(execute))))
	mux.Handle("GET "+a2asrv.WellKnownAgentCardPath, a2asrv.NewStaticAgentCardHandler(&a2a.AgentCard{
		Name: "Research", Description: "A stand-in for an agent that cannot be changed.", Version: "1",
		SupportedInterfaces: []*a2a.AgentInterface{a2a.NewAgentInterface(url, a2a.TransportProtocolJSONRPC)},
		Capabilities:        a2a.AgentCapabilities{Streaming: true},
		DefaultInputModes:   []string{"text/plain"}, DefaultOutputModes: []string{"text/plain"},
		Skills: []a2a.AgentSkill{{ID: "brief", Name: "Brief", Description: "Writes a short brief on a topic.", Tags: []string{"research"}}},
	}))
	return mux
}
