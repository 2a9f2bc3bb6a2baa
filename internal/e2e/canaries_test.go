package e2e

import (
	"fmt"
	"strings"
	"testing"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
)

// wantNone checks that a text holds none of the canaries.
func wantNone(t *testing.T, where, text string, canaries ...string) {
	t.Helper()
	for _, canary := range canaries {
		if at := strings.Index(text, canary); at >= 0 {
			t.Errorf("%s holds %q", where, text[max(at-200, 0):at+len(canary)])
		}
	}
}

func TestNoCredentialAppearsInAnAnswerOrTheLog(t *testing.T) {
	o := newOffice(t, "")
	replica := o.Start()
	revokeAt(t, replica, &pdpv1.RevokeRequest{TokenId: "revoked"})
	revokeAt(t, replica, &pdpv1.RevokeRequest{Subject: "fay"})
	tokens := []string{
		o.listingWith("good").GetAccessToken(), o.listingWith("revoked").GetAccessToken(), o.issuer.Person("olga", "acme", "operator"),
		o.issuer.Mint(tokentest.Claims{"exp": 1}), o.issuer.Mint(tokentest.Claims{"aud": "elsewhere"}), o.issuer.Mint(nil) + "AA",
		tokentest.New(t).Mint(nil),
	}
	credentials := append([]string{"pdp_a-key-that-is-not-in-the-configuration", o.Key("guard"), o.Key("fay"), o.Key(apptest.Admin)}, tokens...)

	var said strings.Builder
	nobody := replica.Client("", apptest.JSON)
	send := func(bearer, path, body string) {
		fmt.Fprintln(&said, nobody.Post(path, body, "Authorization", "Bearer "+bearer))
	}
	for _, credential := range credentials {
		for _, method := range []string{
			"DecisionService/Decide", "DecisionService/Precheck", "DecisionService/ReportOutcome", "ApprovalService/ListApprovals",
			"AdminService/Revoke", "AdminService/ListBudgets", "AdminService/GetPolicy",
		} {
			send(credential, "/pdp.v1."+method, "{}")
		}
		send(credential, evaluationPath, "{}")
		fmt.Fprintln(&said, nobody.Post(decidePath, "{}", "Authorization", credential))
		for _, body := range []string{
			`{"accessToken": "%s", "permission": "post.list"}`, `{"accessToken": "%s", "subject": {"id": "ana"}}`, `{"accessToken": "%s"`,
			`{"accessToken": ["%s"]}`, `{"accessToken": "%[1]s", "accessToken": "%[1]s"}`, `{"accesToken": "%s"}`, `"%s"`,
			`{"accessToken": "%s` + strings.Repeat("A", 1<<16) + `"}`,
		} {
			body = fmt.Sprintf(body, credential)
			send(o.Key("guard"), decidePath, body)
			send(o.Key("guard"), "/pdp.v1.DecisionService/Precheck", body)
			send(o.Key("guard"), decidePath+"Batch", `{"requests": [`+body+`]}`)
		}
	}
	for _, token := range tokens {
		send(o.Key(apptest.Admin), "/pdp.v1.AdminService/Revoke", `{"tokenId": "`+token+`"}`)
	}
	send(o.Key(apptest.Admin), "/pdp.v1.AdminService/ListRevocations", "{}")
	o.redis.Kill()
	send(tokens[2], "/pdp.v1.AdminService/Revoke", `{"actor": "bot"}`)
	check(t, replica.Stop())

	all := said.String() + replica.Log.String()
	for _, want := range []string{"OUTCOME_GRANTED", "REASON_CODE_REVOKED", "REASON_CODE_INVALID_TOKEN", "unauthenticated", "invalid_argument", "unavailable"} {
		if !strings.Contains(all, want) {
			t.Errorf("no call ended in %s", want)
		}
	}
	for _, credential := range credentials {
		wantNone(t, "an answer or the log", all, credential[:24], credential[len(credential)-24:])
	}
}
