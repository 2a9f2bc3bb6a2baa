package console_test

import (
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// startWithProvider configures the issuer as docs/console.md does.
func startWithProvider(t *testing.T) *apptest.Replica {
	provider := tokentest.StartProvider(t, tokentest.ProviderOptions{
		Users: map[string]tokentest.Claims{"fay": {"tenant": "acme", "roles": []string{"finance"}}}, Scope: "console",
		Clients: []tokentest.ProviderClient{{
			ID: "pdp-console", Secret: "example", RedirectURL: "http://127.0.0.1/console/callback", Audience: tokentest.Audience,
		}},
	})
	options := staff(t)
	documented := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(apptest.File(t, "docs/console.md"))[1]
	options.Config = strings.Replace(documented, "https://login.example.com", provider.URL, 1)
	deployment := apptest.New(t, options)
	apptest.Write(t, filepath.Join(deployment.Dir, "console.secret"), "example\n")
	return deployment.Start()
}

func TestSigningInAtAProviderReturnsToTheLinkUntilThePersonIsRevoked(t *testing.T) {
	replica := startWithProvider(t)
	link := linkOf(agentOf(replica).Ask(refund(t, 9000)))
	fay := newTab(t, replica).open(link).click("Continue with").fill("login", "fay").click("Sign in").
		sees("Refund a customer", "fay · acme").click("Approve once").sees("fay approved")
	_, err := replica.Client(apptest.Admin, apptest.JSON).Admin.Revoke(t.Context(), &pdpv1.RevokeRequest{Subject: "fay"})
	check(t, err)
	fay.sees("Your personal key")

	t.Run("an answer to another sign-in is refused", func(t *testing.T) {
		b := newTab(t, replica)
		for parameter, want := range map[string]string{"state": "did not start in this browser", "nonce": "could not be completed"} {
			start := b.open("/sign-in").eval(`() => document.querySelector('main a').getAttribute('href')`)
			v := &visitor{tb: t, url: replica.URL}
			to, err := url.Parse(v.get(strings.TrimPrefix(start, "/console")).Header.Get("Location"))
			check(t, err)
			query := to.Query()
			query.Set(parameter, "another")
			query.Set("prompt", "login")
			to.RawQuery = query.Encode()
			b.eval(`(cookie, to) => { document.cookie = cookie + '; path=/console'; location = to }`, v.cookie, to.String())
			b.sees("User").fill("login", "fay").click("Sign in").sees(want)
		}
		replica.Log.Await("nonce of another sign-in")
	})
}

func TestOnlyAPersonSignsInAndComesBackInsideTheConsole(t *testing.T) {
	replica := apptest.Start(t, staff(t))
	v := &visitor{tb: t, url: replica.URL}
	v.want(v.post("/sign-in", url.Values{"key": {replica.Key(apptest.Admin)}}), http.StatusForbidden, "only people sign in", "!"+replica.Key(apptest.Admin))
	v.want(v.post("/sign-in", url.Values{"key": {"pdp_wrong"}}), http.StatusForbidden, "not one of those", "!pdp_wrong")
	if v.cookie != "" {
		t.Fatalf("a refusal set %s", v.cookie)
	}
	for next, want := range map[string]string{
		"/decisions?agent=a+b": "/decisions?agent=a+b", "": "/", "https://elsewhere.example/": "/", "//elsewhere.example": "/",
		"/../metrics": "/metrics", "/%2e%2e/metrics": "/metrics", `/..\..\metrics`: "/..%5C..%5Cmetrics", "/\t/x": "/", "javascript:x": "/",
	} {
		res := v.post("/sign-in?next="+url.QueryEscape(next), url.Values{"key": {replica.Key("dana")}})
		if got := res.Header.Get("Location"); got != "/console"+want {
			t.Errorf("%q leads to %q", next, got)
		}
	}
}

func TestTheCookieIsSecureUnderAnHTTPSPublicURL(t *testing.T) {
	options := staff(t)
	options.Config = "public_url: https://pdp.example.com"
	replica := apptest.Start(t, options)
	v := &visitor{tb: t, url: replica.URL}
	cookie, err := http.ParseSetCookie(v.post("/sign-in", url.Values{"key": {replica.Key("dana")}}).Header.Get("Set-Cookie"))
	check(t, err)
	if !cookie.Secure || !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode || !strings.HasPrefix(cookie.Name, "__Host-") {
		t.Error(cookie)
	}
}

func TestASignInHoldsAcrossReplicasUntilSignOut(t *testing.T) {
	options := staff(t)
	options.Redis = storetest.StartRedis(t)
	deployment := apptest.New(t, options)
	first, second := deployment.Start(), deployment.Start()
	sam := signedIn(t, first, first.Key("sam"))
	sam.url = second.URL
	replicas := func() int { return strings.Count(sam.get("/policy").Body, "Recording") }
	testwait.For(t, "both replicas to be listed", func() bool { return replicas() == 2 })
	leaving := signedIn(t, first, first.Key("dana"))
	leaving.want(leaving.post("/sign-out", nil), http.StatusSeeOther)
	if leaving.url = second.URL; !leaving.isSignedOut() {
		t.Error("the cookie works after sign-out")
	}
	check(t, first.Stop())
	if n := replicas(); n != 1 {
		t.Errorf("%d replicas are listed after one has stopped", n)
	}
}

func TestASignInEndsWithItsCredential(t *testing.T) {
	issuer, options := tokentest.New(t), staff(t)
	options.Config, options.Clock = issuer.Config(), apptest.NewClock(time.Now())
	replica := apptest.Start(t, options)
	admin := replica.Client(apptest.Admin, apptest.JSON).Admin
	ends := func(bearer string, end func() error) *visitor {
		t.Helper()
		v := signedIn(t, replica, bearer)
		if check(t, end()); !v.isSignedOut() {
			t.Error("the sign-in goes on")
		}
		return v
	}
	revoke := func(req *pdpv1.RevokeRequest) func() error {
		return func() error {
			_, err := admin.Revoke(t.Context(), req)
			return err
		}
	}
	wait := func(d time.Duration) func() error {
		return func() error {
			options.Clock.Advance(d)
			return nil
		}
	}
	dana := ends(replica.Key("dana"), revoke(&pdpv1.RevokeRequest{Subject: "dana"}))
	_, err := admin.LiftRevocation(t.Context(), &pdpv1.LiftRevocationRequest{Subject: "dana"})
	if check(t, err); !dana.isSignedOut() {
		t.Error("lifting the revocation brought the sign-in back")
	}
	ends(issuer.Mint(tokentest.Claims{"sub": "fay", "jti": "t1", "aud": tokentest.PeopleAudience, "client_id": tokentest.PeopleClient}),
		revoke(&pdpv1.RevokeRequest{TokenId: "t1"}))
	ends(replica.Key("eli"), func() error {
		entry := regexp.MustCompile(`(?m)^.*name: "eli".*\n`)
		apptest.Write(t, replica.ConfigFile, entry.ReplaceAllString(apptest.File(t, replica.ConfigFile), ""))
		_, err := admin.ReloadPolicy(t.Context(), &pdpv1.ReloadPolicyRequest{})
		return err
	})
	ends(issuer.Person("fay", "acme"), wait(2*time.Hour))
	ends(replica.Key("ida"), wait(12*time.Hour))
}
