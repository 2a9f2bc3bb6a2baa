package e2e

import (
	"crypto/tls"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

const workload = "spiffe://example.com/posts-agent"

func startWithTLS(t *testing.T) *apptest.Replica {
	return apptest.Start(t, apptest.Options{Policy: open, TLS: true, Keys: map[string]string{
		"by-uri": `client_cert: "` + workload + `", can: [decide, assert]`,
		"by-dns": "client_cert: ops.example.com, can: [audit]",
	}})
}

// presenting is a client with no key, and a certificate for the names.
func presenting(r *apptest.Replica, issuer *apptest.Authority, transport apptest.Transport, names ...string) *apptest.Client {
	return r.TLSClient(r.Authority.Trusting(issuer.Issue(names...)), "", transport)
}

func tlsFile(r *apptest.Replica, name string) string { return filepath.Join(r.Dir, "tls", name) }

// serves reports whether a new connection is shown the pair.
func serves(t *testing.T, r *apptest.Replica, pair apptest.Pair) bool {
	t.Helper()
	conn, err := (&tls.Dialer{Config: r.Authority.Trusting()}).DialContext(t.Context(), "tcp", strings.TrimPrefix(r.URL, "https://"))
	check(t, err)
	defer conn.Close()
	secure, _ := conn.(*tls.Conn)
	return secure.ConnectionState().PeerCertificates[0].Equal(pair.TLS.Leaf)
}

func TestKeysCertificatesAndProbesShareATLSPort(t *testing.T) {
	t.Parallel()
	r := startWithTLS(t)
	for _, transport := range apptest.Transports() {
		wantDecision(t, r.Client(apptest.Agent, transport).Ask(plain()), "granted")
		wantDecision(t, presenting(r, r.Authority, transport, workload).Ask(plain()), "granted")
		refused(t, presenting(r, r.Authority, transport, "ops.example.com"), plain(), connect.CodePermissionDenied, "decide")
		refused(t, r.Client("", transport), plain(), connect.CodeUnauthenticated, "send a key")
	}
	wantResponse(t, r.Client("", apptest.JSON).Get("/readyz"), http.StatusOK, "ok")
	wantResponse(t, presenting(r, r.Authority, apptest.JSON, workload).Post("/access/v1/evaluation", "{}"), http.StatusBadRequest, "")
}

func TestOnlyAVerifiedCertificateThatNamesOneKeyCounts(t *testing.T) {
	t.Parallel()
	r := startWithTLS(t)
	// The code depends on whether the client is writing or reading when the handshake fails.
	if res, err := presenting(r, apptest.NewAuthority(t), apptest.JSON, workload).Decisions.Decide(t.Context(), plain()); err == nil {
		t.Errorf("a certificate from another authority got %v", res)
	}
	r.Log.Await("unknown authority")
	for _, names := range [][]string{{workload + "-2"}, {"*.example.com"}, {workload, "ops.example.com"}} {
		refused(t, presenting(r, r.Authority, apptest.JSON, names...), plain(), connect.CodeUnauthenticated, "send a key")
	}
	client := presenting(r, r.Authority, apptest.JSON, workload)
	wantResponse(t, client.Post(decidePath, "{}", "Authorization", "Bearer wrong"), http.StatusUnauthorized, "not one of those")
}

func TestABrowsersCertificateDoesNotCount(t *testing.T) {
	t.Parallel()
	r := startWithTLS(t)
	client := presenting(r, r.Authority, apptest.JSON, workload)
	wantResponse(t, client.Post(decidePath, list), http.StatusOK, "decision")
	for header, value := range map[string]string{"Origin": "https://elsewhere.example.com", "Sec-Fetch-Site": "cross-site"} {
		wantResponse(t, client.Post(decidePath, list, header, value), http.StatusUnauthorized, "send a key")
		wantResponse(t, client.Post(decidePath, list, header, value, "Authorization", "Bearer "+r.Key(apptest.Agent)), http.StatusOK, "decision")
	}
}

func TestARenewedCertificateIsServedHoweverItIsSaved(t *testing.T) {
	t.Parallel()
	r := startWithTLS(t)
	renew := func(save func(name, text string), then func()) {
		pair := r.Authority.Issue("127.0.0.1")
		save("cert.pem", pair.CertPEM)
		save("key.pem", pair.KeyPEM)
		then()
		testwait.For(t, "the new certificate", func() bool { return serves(t, r, pair) })
	}
	renew(func(name, text string) { apptest.Write(t, tlsFile(r, name), text) }, func() {})
	renew(func(name, text string) {
		apptest.Write(t, tlsFile(r, "draft"), text)
		rename(t, tlsFile(r, "draft"), tlsFile(r, name))
	}, func() {})
	link := func(target, name string) {
		check(t, os.Symlink(target, tlsFile(r, "draft")))
		rename(t, tlsFile(r, "draft"), tlsFile(r, name))
	}
	renew(func(name, text string) {
		apptest.Write(t, tlsFile(r, "..1/"+name), text)
		link("..data/"+name, name)
	}, func() { link("..1", "..data") })
	renew(func(name, text string) { apptest.Write(t, tlsFile(r, "..2/"+name), text) }, func() { link("..2", "..data") })
}

func TestABrokenPairLeavesTheLastGoodOne(t *testing.T) {
	t.Parallel()
	r := startWithTLS(t)
	good, next := r.Authority.Issue("127.0.0.1"), r.Authority.Issue("127.0.0.1")
	save := func(cert, key string) error {
		apptest.Write(t, tlsFile(r, "cert.pem"), cert)
		apptest.Write(t, tlsFile(r, "key.pem"), key)
		_, err := reload(t, r)
		return err
	}
	check(t, save(good.CertPEM, good.KeyPEM))
	for name, files := range map[string][2]string{
		"another's key": {next.CertPEM, good.KeyPEM},
		"half a key":    {next.CertPEM, next.KeyPEM[:100]},
		"half a chain":  {next.CertPEM + r.Authority.CertPEM[:200], next.KeyPEM},
		"empty":         {"", ""},
	} {
		wantError(t, save(files[0], files[1]), connect.CodeFailedPrecondition, "the last good certificate stays in force")
		if !serves(t, r, good) {
			t.Errorf("%s: the last good certificate is gone", name)
		}
	}
	r.Log.Await("the last good certificate stays in force")
	if strings.Contains(r.Log.String(), strings.Split(next.KeyPEM, "\n")[1]) {
		t.Error("the log has the key")
	}
	apptest.Write(t, tlsFile(r, "cert.pem"), "")
	wantNoStart(t, r.NewConfig(), "tls.cert")
}

func TestAReplacedAuthorityStopsCountingOnAnOpenConnection(t *testing.T) {
	t.Parallel()
	r := startWithTLS(t)
	connected := presenting(r, r.Authority, apptest.GRPC, workload)
	wantDecision(t, connected.Ask(plain()), "granted")
	apptest.Write(t, tlsFile(r, "ca.pem"), "")
	r.Log.Await("the last good client_ca stays in force")
	wantDecision(t, presenting(r, r.Authority, apptest.JSON, workload).Ask(plain()), "granted")

	next := apptest.NewAuthority(t)
	apptest.Write(t, tlsFile(r, "ca.pem"), next.CertPEM)
	r.Log.Await("msg=reloaded ")
	refused(t, connected, plain(), connect.CodeUnauthenticated, "send a key")
	wantDecision(t, presenting(r, next, apptest.JSON, workload).Ask(plain()), "granted")
}

func TestTheGoClientTrustsAPrivateAuthorityAndPresentsACertificate(t *testing.T) {
	t.Parallel()
	r := startWithTLS(t)
	secure := pdp.WithTLS(r.Authority.Trusting(r.Authority.Issue(workload)))
	client, err := pdp.New(r.URL, "", secure)
	check(t, err)
	defer client.Close()
	_, err = client.Approvals.ListApprovals(t.Context(), new(pdpv1.ListApprovalsRequest))
	check(t, err)

	_, plaintext := pdp.New(strings.Replace(r.URL, "https", "http", 1), "key", secure)
	_, anonymous := pdp.New(r.URL, "", pdp.WithTLS(r.Authority.Trusting()))
	_, ignored := pdp.New(r.URL, "key", secure, pdp.WithHTTPClient(new(http.Client)))
	if plaintext == nil || anonymous == nil || ignored == nil {
		t.Errorf("want three errors, got %v, %v and %v", plaintext, anonymous, ignored)
	}
}

func TestTheCommandTrustsAPrivateAuthorityAndPresentsACertificate(t *testing.T) {
	r := startWithTLS(t)
	pair := r.Authority.Issue("ops.example.com")
	apptest.Write(t, tlsFile(r, "ops.pem"), pair.CertPEM)
	apptest.Write(t, tlsFile(r, "ops.key"), pair.KeyPEM)
	key, ca, cert := "PDP_KEY="+r.Key(apptest.Admin), "PDP_CA_FILE="+tlsFile(r, "ca.pem"), "PDP_CERT_FILE="+tlsFile(r, "ops.pem")
	for _, c := range []struct {
		env     []string
		failure string
	}{
		{[]string{key, ca}, ""},
		{[]string{ca, cert, "PDP_CERT_KEY_FILE=" + tlsFile(r, "ops.key")}, ""},
		{[]string{key}, "set PDP_CA_FILE"},
		{[]string{ca, cert, "PDP_CERT_KEY_FILE=" + pair.KeyPEM}, "must name the PEM files"},
	} {
		cmd := exec.CommandContext(t.Context(), apptest.Binary(t), "approvals", "list", "--url", r.URL)
		cmd.Env = c.env
		out, err := cmd.CombinedOutput()
		if (err == nil) != (c.failure == "") || !strings.Contains(string(out), c.failure) || strings.Contains(string(out), "PRIVATE KEY") {
			t.Errorf("want %q, got %s (%v)", c.failure, out, err)
		}
	}
}
