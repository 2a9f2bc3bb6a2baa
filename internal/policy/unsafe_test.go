package policy

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

const tools = `
version: 1
subject: {schema: {required: [home, pattern], properties: {home: {type: string}, pattern: {type: string}}}}
actors: {pay-bot: {}}
resources:
  tool:
    actions:
      call:
        collection: true
        arguments:
          required: [path, paths, url, to, host, s, list, n, mode]
          properties:
            path: {type: string}
            paths: {type: array, items: {type: string}}
            url: {type: string}
            to: {type: string}
            host: {type: string}
            s: {type: string}
            list: {type: array, items: {type: string}}
            maybe: {type: string}
            n: {type: integer}
            mode: {enum: [fast, slow]}
rules: [{id: all, effect: allow, permissions: [tool.call]}]
`

// places has a rule for each place where a condition can stand.
var places = map[string]string{
	"allow":     "effect: allow, when: %s",
	"approvers": "effect: require_approval, approvers: {when: %s}",
	"deny":      "effect: deny, when: %s",
	"approval":  "effect: require_approval, approvers: {self: true}, when: %s",
	"limit":     "effect: limit, max: 1, window: 1h, when: %s",
}

func ruleAt(place, when string) string {
	return "rules: [{id: r, permissions: [tool.call], " + fmt.Sprintf(places[place], strconv.Quote(when)) + "}]"
}

// expectUnsafe checks that a new policy with this text is refused with want, or loads if that is empty, and that a stored one loads.
func expectUnsafe(t *testing.T, text, want string) {
	t.Helper()
	files := []File{{"tools", []byte(tools)}, {"p", []byte(text)}}
	if _, err := Parse(files...); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s\ngot  %v\nwant %q", text, err, want)
	}
	if _, err := ParseStored(files...); err != nil {
		t.Errorf("%s\nas a stored policy: %v", text, err)
	}
}

func TestATextTestOfAPathURLOrDomainIsAMistakeInEveryEffect(t *testing.T) {
	for when, want := range map[string]string{
		`arguments.path.startsWith("/srv/app/")`:                          `path(arguments.path).within("/srv/app"). If plain text is meant, write string(arguments.path).startsWith(…)`,
		`!arguments.s.lowerAscii().trim().startsWith("/etc")`:             `within("/etc")`,
		`arguments.?maybe.orValue("").startsWith("/etc/")`:                `path(arguments.maybe).within("/etc")`,
		`arguments.?maybe.optMap(m, m.startsWith("/e")).orValue(true)`:    `path(m).within("/e")`,
		`arguments.list.all(p, p.startsWith("/srv/"))`:                    `path(p).within("/srv")`,
		`arguments.list.map(p, p.trim()).all(q, q.startsWith("/srv"))`:    `path(q).within("/srv")`,
		`["INV-", "/srv/"].exists(d, arguments.s.startsWith(d))`:          `within("/srv")`,
		`arguments.s.startsWith("/home/" + subject.id + "/")`:             `within("/home/" + …)`,
		`arguments.s.startsWith(arguments.n > 1 ? "a" : "/b")`:            `within("/b")`,
		`arguments.path.startsWith(subject.attributes.home)`:              `path(arguments.path).within(…)`,
		`arguments.paths.all(p, p.startsWith("docs/"))`:                   `path(p, base).within(base + "/docs")`,
		`arguments.s.contains("/.ssh/")`:                                  `glob("**/.ssh/**")`,
		`arguments.s.endsWith("/.env")`:                                   `glob("**/.env")`,
		`arguments.s.indexOf("/srv/app") == 0`:                            `within("/srv/app")`,
		`arguments.s.substring(0, 5) == "/srv/"`:                          `within("/srv")`,
		`arguments.s.startsWith("C:\\Users")`:                             `the whole path`,
		`arguments.s.endsWith("@acme.example")`:                           `email(arguments.s).domain == "acme.example"`,
		`arguments.to.endsWith("@" + subject.tenant)`:                     `email(arguments.to).domain == …`,
		`arguments.to.endsWith(".gov")`:                                   `email(arguments.to).domain.inDomain("gov")`,
		`arguments.to.split("@")[1] in ["acme.example"]`:                  `email(arguments.to).domain.inDomain("acme.example")`,
		`arguments.s.startsWith("https://acme.example")`:                  `url(arguments.s).scheme == "https" && url(arguments.s).host.inDomain("acme.example")`,
		`arguments.url.startsWith("http://a.example:81/v1/")`:             `url(arguments.url).port == 81 && path(url(arguments.url).path).within("/v1")`,
		`arguments.url.startsWith("https://")`:                            `url(arguments.url).scheme == "https"`,
		`arguments.s.contains("github.com/acme")`:                         `url(arguments.s).host.inDomain("github.com")`,
		`arguments.s.endsWith(".acme.io")`:                                `inDomain("acme.io")`,
		`url(arguments.url).host.endsWith("acme")`:                        `url(arguments.url).host.inDomain("acme")`,
		`email(arguments.to).domain.endsWith(subject.tenant)`:             `email(arguments.to).domain.inDomain(…)`,
		`cel.bind(h, url(arguments.s).host, h.endsWith(".a.example"))`:    `h.inDomain("a.example")`,
		`url(arguments.url).path.startsWith("/v1")`:                       `path(url(arguments.url).path).within("/v1")`,
		`cel.bind(d, "/srv/", cel.bind(p, arguments.s, p.startsWith(d)))`: `path(p).within("/srv")`,
		`shell(arguments.s).writes.all(w, w.startsWith("/tmp/"))`:         `path(w).within("/tmp")`,
		`arguments.host.endsWith("acme.sh")`:                              `inDomain("acme.sh")`,

		`string(arguments.path).startsWith("/srv/") && string(arguments.to).lowerAscii().endsWith("@acme.example")`:  "",
		`cel.bind(p, string(arguments.path), p.startsWith("/srv/"))`:                                                 "",
		`arguments.list.all(p, string(p).startsWith("/help"))`:                                                       "",
		`arguments.s.startsWith("INV-") || arguments.s.startsWith("image/") || arguments.s.startsWith(subject.id)`:   "",
		`[".pdf", ".tar.gz", "README.md", ".py", ".zip", "v1.2", "invoice.read"].exists(e, arguments.s.endsWith(e))`: "",
		`arguments.path.endsWith(".pdf") || arguments.url.endsWith(".tar.gz") || arguments.path.endsWith(".com")`:    "",
		`["/", "@", "..", "/*", "</script>", "rm -rf /", "@here"].exists(e, arguments.s.contains(e))`:                "",
		`arguments.path == "/srv/app" || ["/a/b"].exists(arguments, arguments.startsWith("/a"))`:                     "",
	} {
		for place := range places {
			expectUnsafe(t, ruleAt(place, when), want)
		}
	}
}

func TestAPatternMustBeSafeForWhatItsMatchDoes(t *testing.T) {
	const anchor, lineBreak = "anchor every alternative", "does not match a line break"
	// Each pattern has what is said where a match helps the caller, and where it hurts.
	for pattern, want := range map[string][2]string{
		`"/project/1"`: {`"^(?:/project/1)$"`, ""}, `"^a"`: {anchor, ""}, `"a$"`: {anchor, ""}, `"^a|b$"`: {anchor, ""},
		`"(?m)^a$"`: {anchor, ""}, `"(^a)?b$"`: {anchor, ""}, `"^a($|/)"`: {anchor, ""}, `""`: {anchor, ""}, `r"^a\$"`: {anchor, ""},
		`"^a$"`: {}, `"^ab$|^ac$|^$"`: {}, `"(?i)^(a|b)$"`: {}, `r"(?m)\Aa\z"`: {}, `"(?s)^.*a.*$"`: {}, `r"^a[^\n]\.$"`: {},
		`"DROP.*TABLE"`: {anchor, `"(?s)DROP.*TABLE"`}, `"^.*a.*$"`: {"", lineBreak}, `"^(?s:a.)b.$"`: {"", lineBreak},
		`".*secret.*"`: {anchor, ""}, `"^" + "a" + "$"`: {},
		`subject.attributes.pattern`:                     {anchor, lineBreak},
		`"^" + subject.attributes.pattern + "$"`:         {anchor, lineBreak},
		`"(?s)^(?:" + subject.attributes.pattern + ")$"`: {},
		`"(?s)^(?:" + arguments.to + ")$"`:               {"the caller chooses", "the caller chooses"},
	} {
		test := "arguments.s.matches(" + pattern + ")"
		for place := range places {
			helps, hurts := want[0], want[1]
			if place != "allow" && place != "approvers" {
				helps, hurts = hurts, helps
			}
			expectUnsafe(t, ruleAt(place, test), helps)
			expectUnsafe(t, ruleAt(place, "!"+test), hurts)
		}
	}
	for when, want := range map[string]string{
		`arguments.list.exists(s, s.matches("a")) || arguments.list.all(s, matches(s, "a"))`:  "",
		`["a", "b"].exists(p, arguments.s.matches(p)) && !(arguments.s.matches("a") != true)`: "",
		`arguments.?maybe.optMap(m, m.matches("a")).orValue(false)`:                           "",
		`arguments.n > 1 ? arguments.s.matches("a") : false`:                                  "",
		`!arguments.list.all(s, matches(s, "a"))`:                                             anchor,
		`!["^a$", "b"].exists(p, arguments.s.matches(p))`:                                     anchor,
		`cel.bind(s, arguments.s, s.matches("a") || regex.extract(s, "a").hasValue())`:        "",
		`cel.bind(found, arguments.s.matches("a"), !found)`:                                   anchor,
		`!regex.extract(arguments.s, "a").hasValue()`:                                         anchor,
		`arguments.s.matches("a") == false`:                                                   anchor,
		`arguments.s.matches("a") ? false : true`:                                             anchor,
		`arguments.list.exists_one(s, s.matches("a"))`:                                        anchor,
		`arguments.list.filter(s, s.matches("a")).size() == 0`:                                anchor,
		`arguments.list.filter(s, s.matches("^a.$")).size() == 0`:                             lineBreak,
	} {
		expectUnsafe(t, ruleAt("deny", when), want)
	}
	expectUnsafe(t, `rules: [{id: r, permissions: [tool.call], effect: limit, max: 9, window: 1h, cost: 'arguments.s.matches("a") ? 0 : 1'}]`, anchor)
}

func TestWhatCouldGrantByMistakeDoesNotLoad(t *testing.T) {
	for text, want := range map[string]string{
		ruleAt("deny", `arguments.mode == "fsat"`):                                                      `did you mean "fast"?`,
		ruleAt("allow", `arguments.mode != "fsat"`):                                                     `did you mean "fast"?`,
		ruleAt("allow", `arguments.mode == "fsat"`):                                                     "",
		ruleAt("deny", `arguments.n / 1000 > 1`):                                                        "drops the remainder",
		ruleAt("deny", `arguments.?n.orValue(0) / 2 > 1`):                                               "drops the remainder",
		ruleAt("deny", `int(arguments.n / 2) > arguments.n / 3.0`):                                      "",
		ruleAt("deny", `arguments.s > "5000"`):                                                          "text is ordered",
		ruleAt("deny", `string(arguments.s) > "m"`):                                                     "",
		ruleAt("deny", `now.getMonth() >= 12`):                                                          "counts from 0",
		ruleAt("limit", `1 > 2`):                                                                        "always false",
		ruleAt("deny", `false`):                                                                         "",
		"context: {schema: {properties: {to: {type: array, maxLength: 3}}}}":                            "write maxItems",
		"subjects: {ana: {attributes: {hom: x}}}":                                                       `did you mean "home"?`,
		"rules: [{id: r, effect: deny, permissions: [tool.call], actors: [paybot]}]":                    `add "paybot": {} under actors`,
		"actors: {paybot: {}}\nrules: [{id: r, effect: deny, permissions: ['*'], actors: [paybot]}]":    "",
		"resources: {a: {tenant_field: orgID, schema: {properties: {orgId: {}}}, actions: {read: {}}}}": `did you mean "orgId"?`,
	} {
		expectUnsafe(t, text, want)
	}
}

func TestAConstantIsJudgedAsItsValueIs(t *testing.T) {
	const constants = "constants: {root: /srv/app/, roots: [INV-, /srv/], stage: test, ids: {safe: '^a$'}, loose: {b: 'a'}}\n"
	for text, want := range map[string]string{
		ruleAt("deny", `arguments.s.startsWith(constants.root)`):                `within("/srv/app")`,
		ruleAt("allow", `constants.roots.exists(r, arguments.s.startsWith(r))`): `within("/srv")`,
		ruleAt("allow", `arguments.s.matches(constants.loose.b)`):               "anchor every alternative",
		ruleAt("allow", `arguments.s.matches(constants.ids[subject.tenant])`):   "",
		ruleAt("allow", `arguments.s.matches(constants.ids[arguments.mode])`):   "",
		ruleAt("deny", `constants.stage == "production"`):                       "",
	} {
		expectUnsafe(t, constants+text, want)
	}
}

func TestAPatternForAPathURLOrAddressMustKeepToIt(t *testing.T) {
	for pattern, want := range map[string]string{
		`^/srv/app/.*$`:                   `path(arguments.s).within("/srv/app")`,
		`^/srv/app/[^/]+$`:                `within("/srv/app")`,
		`(?i)^(/srv/\w+|/tmp(/[\w.]+)*)$`: `within("/tmp")`,
		`^https://acme.example.*$`:        `host.inDomain("acme.example")`,
		`^https://[^/]+\.acme\.example/$`: `host.inDomain("acme.example")`,
		`^https?://acme\.example/v1/.*$`:  `within("/v1")`,
		`^.*@acme\.example$`:              `email(arguments.s).domain == "acme.example"`,

		`^/project/[0-9]+$`: "", `^/srv/app/[\w.-]+\.txt$`: "", `^https://([a-z]+\.)?acme\.example(/.*)?$`: "",
		`^[a-z.]+@acme\.example$`: "", `^[^@]+@[^@]+$`: "", `^image/.*$`: "", `^INV-.*$`: "",
	} {
		test := `arguments.s.matches(r"` + pattern + `")`
		expectUnsafe(t, ruleAt("allow", test), want)
		expectUnsafe(t, ruleAt("deny", "!"+test), want)
		expectUnsafe(t, ruleAt("allow", `string(arguments.s).matches(r"`+pattern+`")`), "")
	}
	expectUnsafe(t, ruleAt("allow", `url(arguments.url).host.matches(r"^.*acme\.example$")`), `inDomain("acme.example")`)
	expectUnsafe(t, ruleAt("allow", `url(arguments.url).host.matches(r"^.*\.acme\.example$")`), "")
	expectUnsafe(t, ruleAt("deny", `arguments.s.matches("^/etc/")`), `within("/etc")`)
}

func TestCapitalsCannotEscapeATestOfALocalPart(t *testing.T) {
	const lower = "lowerAscii()"
	for text, want := range map[string]string{
		ruleAt("deny", `email(arguments.to).local == "ceo"`):                               "email(arguments.to).local.lowerAscii()",
		ruleAt("approval", `arguments.list.exists(a, email(a).local in ["ceo"])`):          lower,
		ruleAt("allow", `cel.bind(e, email(arguments.to), e.local != "ceo")`):              lower,
		ruleAt("deny", `email(arguments.to).local.split("+")[0] == "ceo"`):                 lower,
		ruleAt("deny", `email(arguments.to).local.matches("^ceo")`):                        lower,
		ruleAt("deny", `email(arguments.to).local.matches("(?i)^ceo")`):                    "",
		ruleAt("deny", `email(arguments.to).local.lowerAscii() == "ceo"`):                  "",
		ruleAt("deny", `email(arguments.to).local.size() == 1`):                            "",
		ruleAt("deny", `arguments.list.exists(a, email(a).local.lowerAscii() in ["ceo"])`): "",
		ruleAt("allow", `email(arguments.to).local == "help"`):                             "",
	} {
		expectUnsafe(t, text, want)
	}
}
