package foreign

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
)

// sparseCard has every kind of empty and default value. For its 0.3 interface the Python SDK serves members that it has not signed.
const sparseCard = `{"name": "Trävel", "description": "", "version": "1", "defaultInputModes": [], "securitySchemes": {},
	"supportedInterfaces": [
		{"url": "/a2a", "protocolBinding": "JSONRPC", "protocolVersion": "1.0", "tenant": ""},
		{"url": "/old", "protocolBinding": "JSONRPC", "protocolVersion": "0.3"}],
	"capabilities": {"streaming": false, "extensions": %s},
	"skills": [{"id": "plan", "name": "Plan", "description": "Plans.", "tags": [], "examples": [""]}]}`

func TestACardThatAnSDKSignedIsAcceptedUnlessItWasChanged(t *testing.T) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	private, privateErr := x509.MarshalPKCS8PrivateKey(key)
	public, publicErr := x509.MarshalPKIXPublicKey(key.Public())
	if err := cmp.Or(err, privateErr, publicErr); err != nil {
		t.Fatal(err)
	}
	keyFile := filepath.Join(t.TempDir(), "key.pem")
	apptest.Write(t, keyFile, string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})))
	read := func(t *testing.T, card string) (*upstream.Offer, error) {
		server := httptest.NewServer(http.HandlerFunc(func(res http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(res, card) }))
		defer server.Close()
		return upstream.Discover(t.Context(), upstream.Config{URL: server.URL, CardKey: keyFile})
	}

	for _, language := range []string{"typescript", "python"} {
		for name, extensions := range map[string]string{"no_extensions": `[]`, "an_extension": `[{"uri": "urn:x", "required": false, "params": {"a": "", "n": 0, "m": {}}}]`} {
			t.Run(language+"/"+name, func(t *testing.T) {
				t.Parallel()
				written, cmd := fmt.Sprintf(sparseCard, extensions), script(t, language, "sign")
				cmd.Env = append(os.Environ(), "CARD_KEY="+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
				cmd.Stdin, cmd.Stderr = strings.NewReader(written), t.Output()
				served, err := cmd.Output()
				var signed struct{ Signatures json.RawMessage }
				if err := cmp.Or(err, json.Unmarshal(served, &signed)); err != nil {
					t.Fatal(err)
				}
				written = `{"signatures": ` + string(signed.Signatures) + ", " + written[1:]

				// Members that no signature covers are not read, even by a decoder that ignores case.
				added := written[:len(written)-1] + `, "Skills": [{"id": "added"}], "SupportedInterfaces": [{"url": "/added", "protocolBinding": "JSONRPC"}]}`
				for _, card := range []string{string(served), written, added} {
					offer, err := read(t, card)
					if err != nil || len(offer.Skills) != 1 || offer.Skills[0].ID != "plan" || !strings.HasSuffix(offer.Endpoint.URL, "/a2a") {
						t.Errorf("got %+v and %v for %s", offer, err, card)
					}
				}
				for from, to := range map[string]string{
					`"/a2a"`: `"/other"`, `"Plans."`: `""`, `"description": ""`: `"description": "New."`, `"tags": []`: `"tags": ["new"]`,
					`"streaming": false`: `"streaming": true`, `"streaming": false,`: ``, `"skills": [`: `"skills": [{"id": "new"}, `,
					`"tenant": ""`: `"tenant": "other"`, `"version": "1"`: `"version": "1", "default_input_modes": ["new"]`,
				} {
					if _, err := read(t, strings.Replace(written, from, to, 1)); !strings.Contains(fmt.Sprint(err), "not signed") {
						t.Errorf("with %s for %s: got %v", to, from, err)
					}
				}
			})
		}
	}
}
