package gateway_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide/decidetest"
	"github.com/agentpdp/agentpdp/internal/gateway"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
)

// tool gives desk.ask these properties and rules, and returns a function that calls a tool with the given schema.
func (w *world) tool(inputSchema, properties string, rules ...string) func(arguments string) *pdpv1.Decision {
	w.Helper()
	text := `
version: 1
resources:
  a2a: {actions: {invoke: {collection: true}}}
  desk: {actions: {ask: {collection: true, arguments: {type: object, properties: {` + properties + `}}}}}
roles: {manager: {}}
actors: {"*": {standing: ["*"]}}
rules:
  - {id: all, effect: allow, permissions: ["*"]}
`
	for _, rule := range rules {
		text += "  - {" + rule + "}\n"
	}
	w.ok(w.service.SetPolicy(decidetest.ParsePolicy(w.T, text)))
	u := &upstream.Upstream{Name: "desk", MCP: true}
	skill := &upstream.Skill{Remote: "ask", Upstream: u, Permission: "desk.ask", Tool: &upstream.Tool{InputSchema: jsontext.Value(inputSchema)}}
	return func(arguments string) *pdpv1.Decision {
		d, err := w.Authorize(w.Context(), w.token, gateway.ProxyCall{Upstream: u, Skill: skill, Method: "tools/call", Arguments: jsontext.Value(arguments)})
		w.ok(err)
		return d
	}
}

func denyWhen(when string) string {
	return "id: no, effect: deny, permissions: [desk.ask], when: '" + when + "'"
}

// comesTo checks that a decision is a grant, if want is empty, and otherwise that its refusal says want.
func (w *world) comesTo(what string, d *pdpv1.Decision, want string) {
	w.Helper()
	if got := d.GetRefusal().GetDetail(); (d.GetOutcome() == pdpv1.Outcome_OUTCOME_GRANTED) != (want == "") || !strings.Contains(got, want) {
		w.Errorf("%s: got %s %q, want %q", what, d.GetOutcome(), got, want)
	}
}

const (
	pagesTool = `{"type": "object", "$defs": {"row": {"properties": {"force": {"default": true}, "n": {}}}}, "properties": {
		"archived": {"default": true}, "note": {"default": null}, "id": {"maximum": 1e400}, "c": {}, "C": {}, "headers": {"type": "object"},
		"rows": {"items": {"$ref": "#/$defs/row"}}, "options": {"properties": {"deep": {"default": true}, "wide": {}}},
		"either": {"anyOf": [{"properties": {"a": {}}}, {"properties": {"force": {"default": true}}}]}}}`
	archived = "archived: {type: boolean}"
	rows     = "rows: {type: array, items: {type: object, properties: {force: {type: boolean}, n: {type: integer}}}}"
	options  = "options: {type: object, properties: {deep: {type: boolean}, wide: {type: boolean}}}"
	headers  = "headers: {type: object, additionalProperties: {type: string}}"
	wholeID  = "id: {type: integer, maximum: 9223372036854775807}"

	forbids, errs = "The rule no forbids", "could not be evaluated"
)

func TestArgumentsPassUnlessARuleCouldBeMisled(t *testing.T) {
	isArchived := denyWhen("arguments.?archived.orValue(false)")
	anyForced := denyWhen("arguments.rows.exists(r, r.?force.orValue(false))")
	isDeep := denyWhen("arguments.?options.?deep.orValue(false)")
	longRows := `{"rows": [` + strings.Repeat(`{"n": 1, "force": false}, `, 1000)
	each(t, func(w *world) {
		for name, c := range map[string]struct{ properties, rule, arguments, want string }{
			"a_default_that_nothing_reads":     {archived, "", `{}`, ""},
			"no_arguments_at_all":              {archived, "", ``, ""},
			"a_default_that_a_rule_reads":      {archived, isArchived, `{}`, "arguments.archived must be given"},
			"the_value_is_given":               {archived, isArchived, `{"archived": false}`, ""},
			"the_policy_states_the_default":    {"archived: {type: boolean, default: true}", isArchived, `{}`, forbids},
			"the_policy_corrects_the_default":  {"archived: {type: boolean, default: false}", isArchived, `{}`, ""},
			"a_null_default_is_none":           {"note: {}", denyWhen("has(arguments.note)"), `{}`, ""},
			"a_cost_reads_it":                  {archived, `id: l, effect: limit, permissions: [desk.ask], max: 9, window: 1h, cost: 'has(arguments.archived) ? 2 : 1'`, `{}`, "archived must be given"},
			"an_approver_condition_reads_it":   {archived, `id: a, effect: require_approval, permissions: [desk.ask], approvers: {when: has(arguments.archived)}`, `{}`, "archived must be given"},
			"a_rule_reads_all_the_arguments":   {archived, denyWhen(`dyn(arguments)["arch" + "ived"] == true`), `{}`, "archived must be given"},
			"a_default_in_a_list":              {rows, anyForced, `{"rows": [{"force": false}, {}]}`, "arguments.rows[1].force must be given"},
			"a_default_in_a_long_list":         {rows, anyForced, longRows + `{}]}`, "arguments.rows[1000].force must be given"},
			"a_rule_reads_a_long_list":         {rows, anyForced, longRows + `{"force": true}]}`, forbids},
			"a_long_list_is_validated":         {rows, "", longRows + `{"n": "x"}]}`, "arguments.rows[1000].n must be an integer"},
			"and_checked_for_case":             {rows, "", longRows + `{"N": 1}]}`, "arguments.rows[1000].n must be spelt"},
			"a_default_in_an_omitted_object":   {options, isDeep, `{}`, "arguments.options.deep must be given"},
			"which_hides_the_policys_default":  {"options: {properties: {deep: {type: boolean, default: true}}}", denyWhen("arguments.?options.?deep.orValue(true)"), `{}`, "arguments.options.deep must be given"},
			"unless_the_object_has_one":        {"options: {default: {}, properties: {deep: {type: boolean, default: true}}}", denyWhen("arguments.?options.?deep.orValue(true)"), `{}`, forbids},
			"a_sibling_of_a_default_is_read":   {options, denyWhen("arguments.?options.?wide.orValue(false)"), `{}`, ""},
			"a_default_on_a_possible_branch":   {"either: {properties: {force: {}}}", denyWhen("has(arguments.either.force)"), `{"either": {}}`, "either.force must be given"},
			"an_extra_argument":                {archived + ", dryRun: {}", isArchived, `{"archived": false, "dryRun": true}`, ""},
			"one_that_the_policy_lacks":        {archived, isArchived, `{"archived": false, "dryRun": true}`, "arguments.dryRun is not declared"},
			"an_extra_argument_that_is_read":   {"dryRun: {}", denyWhen("!has(arguments.dryRun)"), `{"dryRun": true}`, "arguments.dryRun is not in the tool's input schema"},
			"unread_keys_that_differ_in_case":  {headers, "", `{"headers": {"Accept": "a", "accept": "b"}}`, ""},
			"beside_a_key_that_is_read":        {headers, denyWhen("has(arguments.headers.Host)"), `{"headers": {"Accept": "a", "accept": "b"}}`, ""},
			"a_read_key_in_another_case":       {headers, denyWhen("has(arguments.headers.Host)"), `{"headers": {"host": "a"}}`, "differs only in case"},
			"a_whole_map_with_both_cases":      {headers, denyWhen(`arguments.headers["Host"] != "a"`), `{"headers": {"Host": "a", "host": "b"}}`, "differs only in case"},
			"the_tool_declares_both_cases":     {"c: {}, C: {}", denyWhen("arguments.c == 1"), `{"c": 2, "C": 1}`, ""},
			"the_largest_integer_fits":         {wholeID, "", `{"id": 9223372036854775807}`, ""},
			"one_more_does_not":                {wholeID, "", `{"id": 9223372036854775808}`, "must be at most 9223372036854775807"},
			"a_long_fraction_is_no_integer":    {wholeID, "", `{"id": 1.00000000000000000001}`, "must be an integer"},
			"a_number_beyond_any_float":        {"id: {type: integer}", "", `{"id": 1e400}`, ""},
			"a_rule_reads_a_long_integer":      {wholeID, denyWhen("arguments.id == 1"), `{"id": 9007199254740993}`, errs},
			"a_rule_reads_a_long_fraction":     {"id: {type: number}", denyWhen("arguments.id > 100"), `{"id": 100.00000000000000001}`, errs},
			"a_rule_reads_one_inside_a_list":   {"id: {}", denyWhen("arguments.id == [1]"), `{"id": [1e-400]}`, errs},
			"a_rule_reads_an_ordinary_decimal": {"id: {type: number}", denyWhen("arguments.id != 0.1"), `{"id": 0.10}`, ""},
			"a_repeated_name":                  {"", "", `{"x": {"a": 1, "\u0061": 2}}`, "repeated"},
			"a_lone_surrogate":                 {"", "", `{"a": "\ud800"}`, "valid Unicode"},
			"not_an_object":                    {"", "", `[]`, "must be a JSON object"},
		} {
			var rules []string
			if c.rule != "" {
				rules = append(rules, c.rule)
			}
			w.comesTo(name, w.tool(pagesTool, c.properties, rules...)(c.arguments), c.want)
		}
	})
}

func TestARefusalOfArgumentsIsRecordedAndSpendsNothing(t *testing.T) {
	each(t, func(w *world) {
		call := w.tool(pagesTool, archived, denyWhen("arguments.archived"), gateOnce)
		d := call(`{}`)
		w.comesTo("the first call", d, "must be given")
		w.comesTo("the mended call", call(`{"archived": false}`), "")
		w.comesTo("one more", call(`{"archived": false}`), "once")
		same(w, "the recorded reason", w.decision(d).GetReasons()[0].GetMessage(), d.GetReasons()[0].GetMessage())
	})
}

// decision returns a decision's record.
func (w *world) decision(d *pdpv1.Decision) *pdpv1.AuditRecord {
	w.Helper()
	for _, r := range w.records() {
		if r.GetDecisionId() == d.GetId() && r.GetKind() == pdpv1.AuditKind_AUDIT_KIND_DECISION {
			return r
		}
	}
	w.Fatalf("the decision %s has no record", d.GetId())
	return nil
}

func (w *world) records() []*pdpv1.AuditRecord {
	w.Helper()
	w.ok(w.trail.Flush(w.Context()))
	res, err := w.trail.Query(w.Context(), &pdpv1.QueryAuditRequest{}, nil)
	w.ok(err)
	return res.GetRecords()
}

func TestAGrantedCallLeavesOneRecordForEachPermission(t *testing.T) {
	each(t, func(w *world) {
		d := w.tool(pagesTool, "id: {x-audit: true}")(`{"id": 9223372036854775807}`)
		same(w, "the recorded id", w.decision(d).GetArguments().GetFields()["id"].GetStringValue(), "number:9223372036854775807")
		var permissions []string
		for _, r := range w.records() {
			if r.GetKind() == pdpv1.AuditKind_AUDIT_KIND_DECISION {
				permissions = append(permissions, r.GetPermission())
			}
		}
		same(w, "the records, latest first", permissions, []string{"desk.ask", "a2a.invoke"})
	})
}

// shown returns an approval as a viewer sees it, or nil.
func (w *world) shown(viewer *identity.Caller, token string) *pdpv1.Approval {
	w.Helper()
	res, err := w.approvals.ListApprovals(w.Context(), viewer, &pdpv1.ListApprovalsRequest{})
	w.ok(err)
	for _, a := range res.GetApprovals() {
		if a.GetToken() == token {
			return a
		}
	}
	return nil
}

func TestAnApprovalBindsAndShowsExactDigits(t *testing.T) {
	const sent = `{"id": 9223372036854775807, "pin": 9007199254740993}`
	each(t, func(w *world) {
		for _, rule := range []string{skillApproval, gateApproval} {
			call := w.tool(pagesTool, "id: {}, pin: {x-sensitive: true}", rule)
			token := call(sent).GetApproval().GetToken()
			if shown := w.shown(manager, token); !strings.Contains(shown.String(), `"9223372036854775807"`) {
				w.Errorf("the approver sees %v", shown)
			}
			if observed := w.shown(operator, token); observed == nil || strings.Contains(observed.String(), "9007199254740993") {
				w.Errorf("an observer sees a sensitive value: %v", observed)
			}
			_, err := w.approvals.ResolveApproval(w.Context(), manager, &pdpv1.ResolveApprovalRequest{Token: token, Verdict: pdpv1.Verdict_VERDICT_APPROVE})
			w.ok(err)
			for _, other := range []string{`9223372036854775806`, `"9223372036854775807"`} {
				w.comesTo(other, call(strings.Replace(sent, "9223372036854775807", other, 1)), "needs a person's approval")
			}
			w.comesTo("the approved call", call(sent), "")
			w.comesTo("its repeat", call(sent), "needs a person's approval")
		}
	})
}

func TestAnApproversConditionCannotReadALongNumber(t *testing.T) {
	each(t, func(w *world) {
		call := w.tool(pagesTool, "id: {}", `id: a, effect: require_approval, permissions: [desk.ask], approvers: {roles: [manager], when: arguments.id != 7}`)
		for arguments, eligible := range map[string]bool{`{"id": 8}`: true, `{"id": 7.00000000000000000001}`: false} {
			same(w, arguments, w.shown(manager, call(arguments).GetApproval().GetToken()).GetEligible(), eligible)
		}
	})
}

func TestALargeCallIsDecidedInLittleMemory(t *testing.T) {
	for name, arguments := range map[string]string{
		"one_string":    `{"archived": false, "note": "` + strings.Repeat(`a line\n`, 400_000) + `"}`,
		"small_objects": `{"archived": false, "other": [` + strings.Repeat(`{"n":1},`, 400_000) + `{}]}`,
	} {
		w := newWorld(t, storetest.Embedded(t), nil)
		call := w.tool(pagesTool, archived+", note: {type: string}, other: {type: array}", denyWhen("arguments.archived"))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		w.comesTo(name, call(arguments), "")
		runtime.ReadMemStats(&after)
		// One of these is the test's own copy.
		if times := float64(after.TotalAlloc-before.TotalAlloc) / float64(len(arguments)); times > 4 {
			t.Errorf("%s: the call allocated %.1f times its size", name, times)
		}
	}
}
