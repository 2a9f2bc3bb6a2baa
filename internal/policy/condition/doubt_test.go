package condition

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/policy/schema"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// exported has fields in the forms that Pydantic gives them.
const exported = `
required: [price, balance, owner, to, code, at, day, team, group, kinds, mode]
properties:
  price: {anyOf: [{type: number}, {type: string}]}
  balance: {anyOf: [{type: number}, {type: string}]}
  owner: {anyOf: [{type: integer}, {type: string}]}
  to: {anyOf: [{type: string}, {type: array, items: {type: string}}]}
  code: {type: string}
  at: {type: string, format: date-time}
  day: {anyOf: [{type: string, format: date}, {type: "null"}]}
  team: {anyOf: [{type: string}, {type: "null"}]}
  group: {anyOf: [{type: string}, {type: "null"}]}
  kinds: {type: array, items: {enum: [admin, guest]}}
  mode: {type: string, default: fast}
  signer: {anyOf: [{type: string}, {type: "null"}], default: null}
  tier: {enum: [gold]}
  home: {type: string}
  away: {type: string}
  recursive: {type: boolean, default: true}
  force: {type: boolean, default: false}
  rows: {type: integer, default: 500}
  cc: {type: array, items: {type: string}, default: [all]}
  level: {$ref: "#/$defs/Level", default: high}
$defs: {Level: {enum: [low, high]}}
`

func TestAConditionThatMisjudgesAValidRequestIsPointedOut(t *testing.T) {
	scope, _ := fixture(t)
	var r yamldoc.Report
	scope.Data = schema.NewCompiler(&r).Compile(r.Parse("schema", []byte(exported))).Shape
	for source, want := range map[string]string{
		`data.price <= data.balance`:        "mistake: data.price may be text",
		`"5000" < data.?price.orValue("0")`: "mistake: data.price may be text",
		`data.code > "5000"`:                "mistake: text is ordered by its characters",
		`data.at > string(now)`:             "mistake: text is ordered by its characters",
		`data.day > "2030-01-01" && data.price > 5 && double(data.balance) > double(data.code)`: "",

		`data.owner == subject.id`: "mistake: data.owner may be a number or text",
		`data.owner in [1, 2]`:     "mistake: data.owner may be a number or text",
		`data.owner != "7"`:        "mistake: data.owner may be a number or text",
		`data.owner in data.kinds`: "mistake: data.owner may be a number or text",
		`data.to in ["ceo"]`:       "mistake: data.to may be one value or a list",
		`string(data.owner) == subject.id && data.price != "all"`:     "",
		`type(data.to) == list ? "ceo" in data.to : data.to == "ceo"`: "",

		`data.team == data.group`:                                                "",
		`has(data.team) && data.team != data.group`:                              "",
		`data.?home == data.?away`:                                               "mistake: data.home and data.away may both be absent",
		`data.?home.orValue("") == data.?away.orValue("")`:                       "mistake: data.home and data.away may both be absent",
		`data.group != null && data.team == data.group && data.code == data.day`: "",
		`has(data.home) && data.?home == data.?away`:                             "",
		`data.?home.orValue("a") == data.?away.orValue("b")`:                     "",

		`has(data.signer)`:                                       "",
		`!data.?signer.hasValue()`:                               "",
		`has(data.signer) && data.signer == null`:                "mistake: has() is never true of a null",
		`has(data.signer) && data.signer != null`:                "",
		`has(data.home) && has(data.price) == has(data.balance)`: "",

		`has(data.recursive) && data.recursive`:                          "mistake: data.recursive defaults to true",
		`data.?rows.orValue(0) > 100`:                                    "mistake: data.rows defaults to 500",
		`"all" in data.?cc.orValue([])`:                                  `mistake: data.cc defaults to ["all"]`,
		`data.?level.orValue("low") == "high"`:                           `mistake: data.level defaults to "high"`,
		`data.recursive`:                                                 "orValue(true)",
		`data.?recursive.orValue(true) && data.?rows.orValue(500) > 100`: "",
		`has(data.force) && data.force && has(data.mode)`:                "",

		`"Admin" in data.kinds`:                                  `did you mean "admin"?`,
		`data.?level.orValue("high") == "hihg"`:                  `did you mean "high"?`,
		`data.?tier.orValue("none") == "none"`:                   "",
		`now.getMonth() == 12`:                                   "mistake: getMonth() counts from 0 to 11",
		`now.getDayOfWeek("Europe/Paris") in [6, 7]`:             "mistake: getDayOfWeek() counts from 0 to 6",
		`data.code.matches("\bDROP\b")`:                          "is a backspace",
		`now.getMonth() == 11 && data.code.matches(r"^DROP\b$")`: "",
	} {
		a, got := analyse(scope, source), ""
		for _, issue := range slices.Concat(a.Mistakes, a.Unsafe) {
			got += fmt.Sprintln("mistake:", issue.Message)
		}
		for _, issue := range a.Warnings {
			got += fmt.Sprintln("warning:", issue.Message)
		}
		if !strings.Contains(got, want) || (want == "") != (got == "") {
			t.Errorf("%s: got %q, want %q", source, got, want)
		}
	}
}
