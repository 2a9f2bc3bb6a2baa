package policy

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

func mustParse(t testing.TB, texts ...string) *Policy {
	t.Helper()
	var files []File
	for i, text := range texts {
		files = append(files, File{fmt.Sprint(i, ".yaml"), []byte(text)})
	}
	p, err := Parse(files...)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// whole has every key that a policy can have.
const whole = `version: 1
subject: {schema: {properties: {level: {type: integer}}}}
context: {schema: {properties: {network: {type: string}}}}
roles: {membre: {}, éditeur: {inherits: [membre]}}
subjects: {zoë: {tenant: acme, roles: [éditeur], attributes: {level: 3}}}
actors: {bot: {kind: internal, ceiling: [post.*], standing: [post.read]}, "*": {kind: external}}
resources:
  post:
    id_field: id
    tenant_field: org
    schema: {required: [words], properties: {id: {}, org: {}, words: {type: number}}}
    actions:
      read: {description: Lire, scope: lire}
      create: {collection: true, arguments: {required: [title]}}
rules:
  - {id: all, effect: allow, permissions: [post.read, post.create], roles: [membre]}
  - id: long
    effect: deny
    permissions: [post.read]
    when: |
      data.words > 100 &&
      subject.id != "zoë"
    message: "Trop\tlong 😀"
  - {id: ask, effect: require_approval, permissions: [post.read], actors: [bot], ttl: 1h,
     approvers: {roles: [éditeur], subjects: [ana], when: approver.id != "bo", quorum: 1, self: false}}
  - {id: cap, effect: limit, permissions: [post.read], max: 20, cost: data.words, per: [subject, actor], window: 24h, adjustable: false}
`

// edited returns whole with the first of each old text replaced by the new one after it.
func edited(t *testing.T, pairs ...string) string {
	t.Helper()
	text := whole
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(text, pairs[i]) {
			t.Fatalf("the policy has no %q", pairs[i])
		}
		text = strings.Replace(text, pairs[i], pairs[i+1], 1)
	}
	return text
}

func TestSpellingLeavesTheRevisionAlone(t *testing.T) {
	asJSON, _ := json.MarshalIndent(new(yamldoc.Report).Parse("", []byte(whole)).Value(), "", "\t")
	head, rules, _ := strings.Cut(whole, "rules:")
	want := mustParse(t, whole).Revision
	for name, texts := range map[string][]string{
		"byte-order mark":  {"\ufeff" + whole},
		"CRLF":             {strings.ReplaceAll(whole, "\n", "\r\n")},
		"a raw tab":        {edited(t, `\t`, "\t")},
		"escaped accents":  {edited(t, "{zoë:", `{"zo\u00eb":`)},
		"comments":         {"# Policy\n" + edited(t, "100 &&", "100 && // long")},
		"condition layout": {edited(t, "words > 100", "words>(100)", `"zoë"`, "'zoë'")},
		"anchors":          {edited(t, "[membre]", "&m [membre]", "roles: [membre]", "<<: {roles: *m}")},
		"JSON":             {string(asJSON)},
		"escaped JSON":     {"\ufeff" + strings.ReplaceAll(string(asJSON), "😀", `\ud83d\ude00`)},
		"two files":        {"rules:" + rules, head},
		"defaults":         {edited(t, "    id_field: id\n", "", " ttl: 1h,", "", ", quorum: 1, self: false", "")},
		"numbers":          {edited(t, "24h", "1d", "max: 20", "max: 2e1", "level: 3", "level: 3.0")},
		"order in sets":    {edited(t, "subject, actor", "actor, subject", "post.read, post.create", "post.create, post.read")},
	} {
		p := mustParse(t, texts...)
		if p.Revision != want || p.Rule("long").Message != "Trop\tlong 😀" || p.Subject("zoë", "acme") == nil {
			t.Errorf("%s: got revision %s, want %s", name, p.Revision, want)
		}
	}
}

func TestEveryChangeOfMeaningChangesTheRevision(t *testing.T) {
	seen := map[string]string{mustParse(t, whole).Revision: "no change"}
	for _, change := range []string{
		"type: integer→type: number", "network→net", "inherits: [membre]→", "roles: {→roles: {other: {}, ", "{zoë→{zoe",
		"acme→other", "roles: [éditeur], attr→attr", "level: 3→level: 4", "{bot→{helper", "internal→partner", "external→partner",
		"[post.*]→[]", "ceiling: [post.*], →", "standing: [post.read]→standing: [post.create]", "id_field: id→id_field: org",
		"    tenant_field: org\n→", "type: number→type: number, x-sensitive: true", "Lire→Voir", "scope: lire→scope: voir",
		"collection: true→collection: false", "[title]→[name]", "id: all→id: any", "effect: deny→effect: allow",
		", post.create]→]", ", roles: [membre]→", "> 100→>= 100", "Trop→Très", " actors: [bot],→", "[bot]→['*']", "1h→2h",
		"{roles: [éditeur]→{roles: [membre]", "[ana]→[bo]", `"bo"→"cy"`, "quorum: 1→quorum: 2", "self: false→self: true",
		"max: 20→max: 20.000001", "cost: data.words→cost: 2", "subject, actor→subject", "24h→12h", "adjustable: false→adjustable: true",
		"window: 24h→resets: day", "window: 24h→resets: week", "window: 24h→resets: day, timezone: Asia/Tokyo",
	} {
		revision := mustParse(t, edited(t, strings.Split(change, "→")...)).Revision
		if other, repeated := seen[revision]; repeated {
			t.Errorf("%q has the revision of %q", change, other)
		}
		seen[revision] = change
	}
}
