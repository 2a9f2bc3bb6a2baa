package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

const (
	renderPath = "/pdp.v1.DecisionService/RenderCard"
	listPath   = "/pdp.v1.DecisionService/ListPermissions"

	postsCard = `"card": {"name": "Posts", "supportedInterfaces": [{"url": "https://posts.example.com"}], "skills": [{"id": "read"}, {"id": "refund"}]}`
	samAsks   = `"subject": {"id": "sam", "tenant": "acme", "roles": ["support"]}`
)

// guarded is a request for postsCard, with more said of each skill's guard.
func guarded(read, refund string) string {
	return postsCard + `, "skills": {"read": {"permission": "post.read"` + read + `}, "refund": {"permission": "refund.create"` + refund + `}}`
}

func TestACardShowsWhatItsReaderMaySeeAndIsAudited(t *testing.T) {
	issuer := tokentest.New(t)
	replica := apptest.Start(t, trusting(t, issuer.Config()))
	client := replica.Client(apptest.Agent, apptest.JSON)
	const restricted, extended = `, "restricted": true`, `, "extended": true, ` + samAsks
	var want []string
	for _, c := range []struct{ request, skills, record string }{
		{guarded("", restricted), "read", "public card  [read]"},
		{guarded("", restricted+`, "advertise": true`) + ", " + samAsks, "read", "public card  [read]"},
		{guarded("", restricted) + extended, "refund", "extended card sam [refund]"},
		{guarded(`, "advertise": true`, `, "advertise": false`) + extended, "read", "extended card sam [read]"},
	} {
		res := client.Post(renderPath, "{"+c.request+"}")
		wantResponse(t, res, http.StatusOK, issuer.URL+"/.well-known/openid-configuration")
		for _, skill := range []string{"read", "refund"} {
			if strings.Contains(res.Body, skill) != (skill == c.skills) {
				t.Errorf("want %s alone, with its scope; got %s", c.skills, res.Body)
			}
		}
		want = append(want, c.record)
	}
	wantResponse(t, client.Post(renderPath, `{"extended": true, "accessToken": "bad", `+guarded("", "")+`}`), http.StatusUnauthorized, "identity")
	wantResponse(t, client.Post(listPath, `{`+samAsks+`, "resource": "refund"}`), http.StatusOK, "refund:create")
	want = append(want, "extended card  []", "permissions sam [refund.create]")

	var got []string
	testwait.For(t, "the listings to be recorded", func() bool {
		records := searchTrail(t, replica.Client(apptest.Admin, apptest.Proto), &pdpv1.QueryAuditRequest{Kind: pdpv1.AuditKind_AUDIT_KIND_LISTING})
		got = nil
		for _, r := range slices.Backward(records) {
			got = append(got, fmt.Sprintf("%s %s %v", r.GetEvent(), r.GetSubject().GetId(), r.GetNames()))
		}
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		t.Errorf("the trail has %q, want %q", got, want)
	}
}

func TestListingsRefuseWhatIsUnguardedOrBeyondTheKey(t *testing.T) {
	options := trusting(t, "")
	options.Keys["posts"] = "can: [decide, assert], permissions: [post.*], tenants: [acme]"
	replica := apptest.Start(t, options)
	for _, c := range []struct {
		key, path, request string
		status             int
		says               string
	}{
		{apptest.Agent, renderPath, postsCard + `, "skills": {"read": {"permission": "post.read"}}`, 400, "every skill needs one"},
		{apptest.Agent, renderPath, strings.Replace(guarded("", ""), "post.read", "post.raed", 1), 400, "no such permission"},
		{apptest.Agent, renderPath, `"card": {"url": "u"}, "skills": {"gone": {"permission": "post.raed"}}`, 400, "no such permission"},
		{apptest.Agent, renderPath, guarded(`, "hidden": true`, ""), 400, "skills"},
		{apptest.Agent, renderPath, guarded("", "") + `, "extended": true`, 401, "identity"},
		{apptest.Agent, listPath, samAsks + `, "resource": "pots"`, 400, "no resource"},
		{apptest.Agent, listPath, samAsks + `, "permissions": ["post.raed"]`, 400, "no permission"},
		{apptest.Agent, listPath, ``, 200, "REASON_CODE_ANONYMOUS"},
		{"guard", listPath, samAsks, 403, "access_token"},
		{"guard", renderPath, guarded("", "") + `, "extended": true, ` + samAsks, 403, "access_token"},
		{"posts", renderPath, guarded("", ""), 403, "permission"},
		{"posts", listPath, samAsks + `, "permissions": ["refund.create"]`, 403, "permission"},
		{"posts", listPath, `"subject": {"id": "sam", "tenant": "globex"}`, 403, "tenant"},
		{apptest.Admin, listPath, samAsks, 403, "decide"},
	} {
		wantResponse(t, replica.Client(c.key, apptest.JSON).Post(c.path, "{"+c.request+"}"), c.status, c.says)
	}
	if res := replica.Client("posts", apptest.JSON).Post(listPath, "{"+samAsks+"}"); res.Status != http.StatusOK || strings.Contains(res.Body, "refund") {
		t.Errorf("a key for posts is shown %+v", res)
	}
}

func TestActionSearchFindsWhatEvaluationsWouldGrant(t *testing.T) {
	options := blog(t)
	options.Keys["reads"] = "can: [decide, assert], permissions: [post.read]"
	replica := apptest.Start(t, options)
	client := replica.Client(apptest.Agent, apptest.JSON)
	search := func(client *apptest.Client, body string) (names []string) {
		res := client.Post("/access/v1/search/action", "{"+body+"}")
		wantResponse(t, res, http.StatusOK, `"results":[`)
		var found struct{ Results []struct{ Name string } }
		check(t, json.Unmarshal([]byte(res.Body), &found))
		for _, action := range found.Results {
			names = append(names, action.Name)
			if a := evaluate(t, client, evaluationPath, `{"action": {"name": "`+action.Name+`"}, `+body+`}`); !*a.Decision {
				t.Errorf("%s is found, and gets %s", action.Name, a.Context)
			}
		}
		return names
	}
	const agent = `, "context": {"agent": "writer-bot", "delegation": {"scopes": ["post:read", "post:publish"]}}`
	for body, want := range map[string]string{
		ana + ", " + ownPost: "delete read update",
		ana + ", " + strings.Replace(ownPost, `"ana"`, `"bob"`, 1): "read",
		ana + ", " + strings.Replace(ownPost, "acme", "globex", 1): "",
		eli + ", " + ownPost + agent:                               "read",
		ana + `, "resource": {"type": "spaceship", "id": "1"}`:     "",
	} {
		if got := strings.Join(search(client, body), " "); got != want {
			t.Errorf("%s: got %q, want %q", body, got, want)
		}
	}
	if got := search(replica.Client("reads", apptest.JSON), ana+", "+ownPost); !slices.Equal(got, []string{"read"}) {
		t.Errorf("a key for reading finds %v", got)
	}
	pending, err := replica.Client(apptest.Admin, apptest.JSON).Approvals.ListApprovals(t.Context(), &pdpv1.ListApprovalsRequest{})
	if err != nil || len(pending.GetApprovals()) > 0 {
		t.Errorf("searching opened %v (%v)", pending, err)
	}
	for body, says := range map[string]string{ana: "resource is required", ownPost: "subject is required", ana + `, "resource": {"type": "post"}`: "resource.id"} {
		wantResponse(t, client.Post("/access/v1/search/action", "{"+body+"}"), http.StatusBadRequest, says)
	}
	wantResponse(t, replica.Client("", apptest.JSON).Post("/access/v1/search/action", "{"+ana+", "+ownPost+"}"), http.StatusUnauthorized, "")
}

func TestAuthZENMetadataNamesThePublicURL(t *testing.T) {
	options := blog(t)
	options.Config = "public_url: https://pdp.example.com/"
	res := apptest.Start(t, options).Client("", apptest.JSON).Get("/.well-known/authzen-configuration", "X-Forwarded-Host", "other.example.com")
	want := `{"access_evaluation_endpoint":"@/access/v1/evaluation","access_evaluations_endpoint":"@/access/v1/evaluations",` +
		`"policy_decision_point":"@","search_action_endpoint":"@/access/v1/search/action"}`
	wantResponse(t, res, http.StatusOK, strings.ReplaceAll(want, "@", "https://pdp.example.com"))
	if kind := res.Header.Get("Content-Type"); kind != "application/json" {
		t.Errorf("the content type is %q", kind)
	}
}

// BenchmarkExtendedCard renders 200 skills, each with a permission and a condition of its own. The client sends bytes
// that are ready and decodes nothing, so the time is that of `pdp serve` and loopback.
func BenchmarkExtendedCard(b *testing.B) {
	var actions, rules, skills, guards []string
	for i := range 200 {
		actions = append(actions, fmt.Sprintf("a%d: {description: Action %[1]d}", i))
		rules = append(rules, fmt.Sprintf("{id: r%d, effect: allow, permissions: [doc.a%[1]d], roles: [member], when: data.owner == subject.id && data.size < %[1]d}", i))
		skills = append(skills, fmt.Sprintf(`{"id":"s%d","name":"Skill %[1]d","description":"Does one thing to a document, and says what it did.","tags":["documents","s%[1]d"]}`, i))
		guards = append(guards, fmt.Sprintf(`"s%d":{"permission":"doc.a%[1]d"}`, i))
	}
	client := apptest.New(b, apptest.Options{Policy: fmt.Sprintf(`{version: 1, roles: {member: {}}, rules: [%s], resources: {doc: {actions: {%s},
		schema: {type: object, properties: {id: {type: string}, owner: {type: string}, size: {type: integer}}}}}}`,
		strings.Join(rules, ", "), strings.Join(actions, ", "))}).Launch().Client(apptest.Agent, apptest.JSON)
	text := fmt.Sprintf(`{"extended":true,"subject":{"id":"ana","roles":["member"]},"skills":{%s},
		"card":{"name":"Documents","supportedInterfaces":[{"url":"https://a.example"}],"skills":[%s]}}`, strings.Join(guards, ","), strings.Join(skills, ","))
	var req pdpv1.RenderCardRequest
	check(b, protojson.Unmarshal([]byte(text), &req))
	binary, err := proto.Marshal(&req)
	check(b, err)
	for codec, body := range map[string]string{"proto": string(binary), "json": text} {
		b.Run(codec, func(b *testing.B) {
			for b.Loop() {
				res := client.Post(renderPath, body, "Content-Type", "application/"+codec)
				if res.Status != http.StatusOK || !strings.Contains(res.Body, "doc:a199") {
					b.Fatalf("got %+v", res)
				}
			}
		})
	}
}
