package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

const base = `version: 1
roles: {member: {}, editor: {inherits: [member]}}
actors: {reader: {ceiling: [post.read]}}
resources:
  post:
    schema: {required: [authorId], properties: {authorId: {type: string}, locked: {type: boolean}}}
    actions: {read: {}, update: {}, create: {collection: true}}
  tag: {actions: {read: {}}}
rules:
  - {id: all, effect: allow, permissions: ["*"]}
`

// finding is a file to load after base, with ‸ before the place at which want must be said.
type finding struct{ text, want string }

func (f finding) file(name string) (File, yamldoc.Pos) {
	before, after, _ := strings.Cut(f.text, "‸")
	column := len([]rune(before[strings.LastIndex(before, "\n")+1:])) + 1
	return File{name, []byte(before + after)}, yamldoc.Pos{File: name, Line: strings.Count(before, "\n") + 1, Column: column}
}

func rule(fields string) string   { return "rules:\n  - {id: NAME, " + fields + "}" }
func denial(fields string) string { return rule("effect: deny, permissions: [post.update], " + fields) }
func limit(fields string) string  { return rule("effect: limit, permissions: [post.update], " + fields) }
func approval(fields string) string {
	return rule("effect: require_approval, permissions: [post.update], " + fields)
}

func conditional(when string) string {
	return "rules:\n  - id: NAME\n    effect: deny\n    permissions: [post.update]\n    when: " + when
}

var mistakes = []finding{
	{"‸rule: []", `unknown key "rule" in a policy; did you mean "rules"?`},
	{"version: ‸2", "write version: 1"},
	{"‸- a", "expected a map"},
	{denial("‸wen: data.locked"), `did you mean "when"?`},
	{denial("when: 'true', ‸when: 'false'"), `the key "when" is repeated`},
	{denial("‸when: "), "has no value"},
	{denial("‸roles: "), "has no value"},
	{"rules:\n  - {id: ‸all, effect: deny, permissions: [post.read]}", "already used at base.yaml:10:5"},
	{"rules:\n  - ‸{effect: deny, permissions: [post.read]}", `needs "id"`},
	{"rules:\n  - ‸{id: NAME, permissions: [post.read]}", `needs "effect"`},
	{"rules:\n  - ‸{id: NAME, effect: deny}", `needs "permissions"`},
	{"roles:\n  ‸member: {}", "already defined at base.yaml:2:9"},
	{"resources:\n  ‸tag: {actions: {}}", "already defined at base.yaml:8:3"},
	{"actors:\n  ‸reader: {}", "already defined"},
	{denial("message: é, roles: [‸editr]"), `unknown role "editr"; did you mean "editor"?`},
	{denial(`when: '‸"editr" in subject.roles'`), `did you mean "editor"?`},
	{denial(`when: 'sets.intersects(subject.roles, ["member", ‸"editr"])'`), `did you mean "editor"?`},
	{denial(`when: 'subject.roles.exists(r, r == ‸"editr")'`), `did you mean "editor"?`},
	{approval(`approvers: {when: 'approver.roles.all(r, r in [‸"editr"])'}`), `did you mean "editor"?`},
	{denial("roles: [‸'*']"), "not a pattern here"},
	{"subjects: {‸'*': {roles: [member]}}", "not a pattern here"},
	{approval("approvers: {subjects: [‸'*@example.com']}"), "not a pattern here"},
	{"roles: {NAME: {inherits: [‸Member]}}", `did you mean "member"?`},
	{"subjects: {NAME: {roles: [‸membr]}}", `did you mean "member"?`},
	{approval("approvers: {roles: [‸editors]}"), `did you mean "editor"?`},
	{rule("effect: deny, permissions: [‸post.updat]"), `did you mean "post.update"?`},
	{rule("effect: deny, permissions: [‸post]"), `write "post.*"`},
	{rule("effect: deny, permissions: [‸posts.*]"), `matches nothing; did you mean "post.*"?`},
	{rule("effect: deny, permissions: [‸'*.read']"), "the only patterns are"},
	{rule("effect: deny, permissions: ‸post.read"), "put it in [brackets]"},
	{"actors: {NAME: {ceiling: [‸post.red]}}", `did you mean "post.read"?`},
	{rule("effect: ‸Deny, permissions: [post.read]"), `did you mean "deny"?`},
	{"roles:\n  NAME-a: {inherits: [NAME-b]}\n  ‸NAME-b: {inherits: [NAME-a]}", "cycle"},
	{"roles:\n  ‸NAME: {inherits: [NAME]}", "cycle"},
	{denial("roles: ‸[]"), `"roles" is empty`},
	{denial("actors: ‸[]"), `"actors" is empty`},
	{denial("actors: [‸bot-*]"), "not a pattern here"},
	{rule("effect: deny, permissions: ‸[]"), `"permissions" is empty`},
	{rule("effect: allow, permissions: [post.read], actors: ‸[reader]"), `cannot have "actors"`},
	{rule("effect: allow, permissions: [post.read], ‸approvers: {self: true}"), "belongs in a rule with effect: require_approval"},
	{denial("when: ‸actor.id == 'a'"), "only a rule with actors"},
	{denial("when: ‸data.authorId"), "must be true or false"},
	{denial("when: ‸''"), "empty string"},
	{denial("when: true && ‸data.lockd"), `did you mean "locked"?`},
	{conditional("‸>-\n      data.authorId == 'a' // the author\n      || data.locked"), "comment would hide all that follows"},
	{conditional("‸data.authorId == 'a' // the author\n      || data.locked"), "comment would hide all that follows"},
	{denial("when: ‸\"data.authorId == 'a' // the author\n      || data.locked\""), "comment would hide all that follows"},
	{limit("max: 1, window: 1h, cost: ‸1 // each\n      + 2"), "comment would hide all that follows"},
	{denial("when: data.authorId ‸= 'a'"), "compare with =="},
	{rule("effect: deny, permissions: [post.read, tag.read], when: ‸data.authorId == 'a'"), "for tag.read: data.authorId is not declared"},
	{rule("effect: deny, permissions: [post.*], when: ‸data.authorId == 'a'"), "for post.create: a collection action has no data"},
	{approval("approvers: ‸{}"), "name nobody"},
	{approval("approvers: ‸{self: false, quorum: 1}"), "name nobody"},
	{approval("approvers: {subjects: [a, a], quorum: ‸2}"), "can never be reached"},
	{approval("approvers: {self: true, quorum: ‸0}"), "from 1 to"},
	{approval("approvers: {when: ‸approver.nme == 'a'}"), "approver.nme is not declared"},
	{approval("approvers: {self: true}, ttl: ‸60"), "a length of time"},
	{"rules:\n  - ‸{id: NAME, effect: require_approval, permissions: [post.read]}", `needs "approvers"`},
	{"rules:\n  - ‸{id: NAME, effect: limit, permissions: [post.read], window: 1h}", `needs "max"`},
	{limit("window: 1h, max: ‸-1"), "max must be from 0"},
	{"rules:\n  - ‸{id: NAME, effect: limit, permissions: [post.read], max: 1}", `needs "window" for a rolling limit`},
	{limit("max: 1, window: 1h, resets: ‸day"), "not both"},
	{limit("max: 1, resets: ‸year"), "day, week or month"},
	{limit("max: 1, window: 24h, timezone: ‸UTC"), "has no time zone"},
	{limit("max: 1, resets: day, timezone: ‸Europe/Berln"), "unknown time zone"},
	{limit("max: 1, resets: day, timezone: ‸Local"), "unknown time zone"},
	{limit("max: 1, resets: day, timezone: ‸localtime"), "unknown time zone"},
	{limit("max: 1, window: ‸1ms"), "whole number of seconds"},
	{limit("max: 1, window: 1h, per: [‸subjects]"), `did you mean "subject"?`},
	{limit("max: 1, window: 1h, cost: ‸data.authorId"), "must be a number"},
	{"resources: {‸NAME.x: {actions: {read: {}}}}", "cannot name a resource"},
	{"resources: {NAME: {actions: {read: {scope: ‸a b}}}}", "one scope"},
	{"resources: {NAME: ‸{schema: {properties: {id: {x-volatile: true}}}, actions: {read: {}}}}", "cannot be x-volatile"},
}

func TestEveryMistakeIsReportedAtItsPlaceInOneRun(t *testing.T) {
	files, places := []File{{"base.yaml", []byte(base)}}, []yamldoc.Pos{}
	for i, f := range mistakes {
		f.text = strings.ReplaceAll(f.text, "NAME", fmt.Sprint("name", i))
		file, place := f.file(fmt.Sprint(i, ".yaml"))
		files, places = append(files, file), append(places, place)
	}
	p, err := Parse(files...)
	problems, _ := errors.AsType[yamldoc.Problems](err)
	if p != nil {
		t.Fatal("the policy loaded")
	}
	for i, f := range mistakes {
		own := slices.DeleteFunc(slices.Clone(problems), func(p yamldoc.Problem) bool { return p.File != places[i].File })
		if len(own) != 1 || own[0].Pos != places[i] || !strings.Contains(own[0].Message, f.want) {
			t.Errorf("%s\ngot  %v\nwant %s: %s", f.text, own, places[i], f.want)
		}
	}
}

func TestSlashesThatHideNothingAreLetBe(t *testing.T) {
	const want = `data.authorId == "https://a" || data.authorId == "b"`
	for _, when := range []string{
		"|\n      data.authorId == 'https://a' // the first\n      || data.authorId == 'b'",
		">\n      data.authorId == 'https://a'\n      || data.authorId == 'b'",
		want + " // either",
	} {
		if got := mustParse(t, base, conditional(when)).Rule("NAME").When.Text; got != want {
			t.Errorf("%s: got %s", when, got)
		}
	}
}

func TestMistakesOfAWholePolicy(t *testing.T) {
	for text, want := range map[string]string{
		" \n":       "p:1:1: the file is empty",
		"roles: {}": `p:1:1: the policy needs "version: 1"`,
		"version: 1\nsubject: {schema: {properties: {level: {type: integer}}}}\nsubjects: {ana: {attributes: {level: high}}}": "p:3:30: this does not fit",
	} {
		if _, err := Parse(File{"p", []byte(text)}); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestWarningsNameWhatIsProbablyNotMeant(t *testing.T) {
	if p := mustParse(t, base, denial("when: has(data.locked) && data.locked")); len(p.Warnings) > 0 {
		t.Errorf("a sound policy has warnings: %v", p.Warnings)
	}
	narrow := strings.Replace(base, `["*"]`, "[post.*, tag.*]", 1)
	for _, f := range []finding{
		{denial("when: ‸data.locked"), "test has(data.locked) first"},
		{"resources: {page: {actions: {‸read: {}}}}", "nobody holds page.read"},
		{"resources: {page: {actions: {read: {}}}}\nrules: [‸{id: a, effect: deny, permissions: [page.read]}]", "no allow rule gives"},
		{"rules: [‸{id: a, effect: allow, permissions: [post.read], when: 1 > 2}]", "always false"},
		{"rules: [‸{id: a, effect: deny, permissions: [post.update], actors: [reader]}]", "above the ceilings"},
		{"rules: [‸{id: a, effect: allow, permissions: [tag.read]}, {id: b, effect: deny, permissions: [tag.*]}]", "a deny rule with no condition"},
	} {
		file, place := f.file("1.yaml")
		got := mustParse(t, narrow, string(file.Text)).Warnings
		if !slices.ContainsFunc(got, func(p yamldoc.Problem) bool { return p.Pos == place && strings.Contains(p.Message, f.want) }) {
			t.Errorf("%s\ngot  %v\nwant %s: %s", f.text, got, place, f.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(whole)
	for _, m := range mistakes {
		file, _ := m.file("")
		f.Add(string(file.Text))
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, files := range [][]File{{{"p", []byte(text)}}, {{"base", []byte(base)}, {"p", []byte(text)}}} {
			p, err := Parse(files...)
			if err == nil {
				if again, err := Parse(files...); err != nil || again.Revision != p.Revision {
					t.Fatalf("a second load differs: %v", err)
				}
				continue
			}
			problems, _ := errors.AsType[yamldoc.Problems](err)
			if p != nil || len(problems) == 0 || slices.ContainsFunc(problems, func(p yamldoc.Problem) bool { return p.Line < 1 }) {
				t.Fatalf("a refusal has no place: %v", err)
			}
		}
	})
}
