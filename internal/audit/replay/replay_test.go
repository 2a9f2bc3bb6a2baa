package replay

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/bench/workload"
	"github.com/agentpdp/agentpdp/internal/decide/decidetest"
)

const bank = `
version: 1
resources:
  bill:
    tenant_field: org
    schema:
      type: object
      properties:
        id: {type: string}
        org: {type: string}
        total: {type: number, x-audit: true}
        memo: {type: string, x-audit: true}
        fee: {type: number}
        region: {type: string}
        iban: {type: string, x-sensitive: true}
    actions: {pay: {}, read: {}}
rules:
  - {id: all, effect: allow, permissions: ["*"]}
  - {id: listed, effect: deny, permissions: [bill.pay], when: 'data.?iban.orValue("") == "XX1"'}
  - {id: fees, effect: deny, permissions: [bill.read], when: has(data.fee)}
`

func TestFindings(t *testing.T) {
	const usual = "id: b1, org: acme, total: 10, fee: 2, region: eu, iban: XX2"
	deny := func(when string) [2]string {
		return [2]string{"rules:\n", "rules:\n  - {id: new, effect: deny, permissions: [bill.pay], when: '" + when + "'}\n"}
	}
	const denies, unchanged = "granted>denied new denies", ""
	for name, c := range map[string]struct {
		data, want string
		edit, old  [2]string
	}{
		"a_kept_field_is_read":                     {edit: deny("data.total > 5"), want: denies},
		"an_unrecorded_field_is_not":               {edit: deny(`data.region == "eu"`), want: "new data.region not_recorded"},
		"nor_one_behind_a_false_part":              {edit: deny(`data.total > 50 && data.region == "eu"`), want: "new data.region not_recorded"},
		"a_masked_field_is_not_read":               {edit: deny(`data.iban != "XX2"`), want: "new data.iban masked"},
		"a_masked_field_is_known_to_be_there":      {edit: deny("has(data.iban)"), want: denies},
		"a_kept_field_that_is_absent_was_absent":   {data: "id: b1, org: acme", edit: deny(`data.?iban.orValue("") == ""`), want: denies},
		"a_sensitive_null_was_absent":              {data: "id: b1, org: acme, iban: null", edit: deny("!has(data.iban)"), want: denies},
		"a_null_fits_as_an_absent_field_does":      {data: "id: b1, org: acme, total: null", edit: [2]string{"total: {", "total: {maximum: 5, "}, want: unchanged},
		"a_null_does_not_meet_required":            {data: "id: b1, org: acme, total: null", edit: [2]string{"      properties:", "      required: [total]\n      properties:"}, want: "granted>denied invalid_data denies"},
		"a_present_field_has_no_value":             {edit: deny("data.fee > 1"), want: "new data.fee only_present"},
		"a_stand_in_for_a_number_is_not_read":      {edit: deny("!has(data.fee)"), want: "new data.fee only_present"},
		"a_value_can_look_like_a_stand_in":         {data: usual + `, memo: "[present]"`, edit: deny(`data.memo == "[present]"`), want: denies},
		"a_large_object_is_not_read":               {data: usual + ", memo: " + strings.Repeat("x", 70_000), edit: deny("data.total > 50"), want: "new data too_large"},
		"a_redacted_value_is_not_read":             {data: usual + ", memo: ghp" + "_Zq8Lm2Xv7Rt4Kp9Wc3Hn6Bd1Yf5Gs0JaUe4T", edit: deny(`data.memo.startsWith("ghp")`), want: "new data redacted"},
		"nor_put_to_a_schema":                      {data: usual + ", memo: ghp" + "_Zq8Lm2Xv7Rt4Kp9Wc3Hn6Bd1Yf5Gs0JaUe4T", edit: [2]string{"memo: {", "memo: {pattern: ^g, "}, want: "data redacted"},
		"an_unchanged_rule_on_a_mask_still_denies": {data: "id: b1, org: acme, total: 1, iban: XX1", edit: deny("data.total > 5"), want: unchanged},
		"a_removed_rule_is_named":                  {data: "id: b1, org: acme, iban: XX1", edit: [2]string{"  - {id: listed", "#"}, want: "denied>granted listed no_longer_denies"},
		"a_narrowed_allow_rule_is_named":           {edit: [2]string{`["*"]`, "[bill.read]"}, want: "granted>denied all no_longer_allows"},
		"a_schema_is_tried_on_a_kept_field":        {edit: [2]string{"total: {", "total: {maximum: 5, "}, want: "granted>denied invalid_data denies"},
		"but_not_on_an_unrecorded_one":             {edit: [2]string{"region: {", "region: {maxLength: 9, "}, want: "data.region not_recorded"},
		"nor_on_a_masked_one":                      {edit: [2]string{"iban: {", "iban: {maxLength: 9, "}, want: "data.iban masked"},
		"a_closed_schema_constrains_the_rest":      {edit: [2]string{"      properties:", "      additionalProperties: false\n      properties:"}, want: "data not_recorded"},
		"a_mark_is_no_constraint":                  {edit: [2]string{"region: {", "region: {x-audit: true, "}, want: unchanged},
		"a_new_tenant_field_is_not_known":          {edit: [2]string{"field: org", "field: region"}, want: "data.region not_recorded"},
		"a_masked_tenant_still_matches":            {old: [2]string{"org: {", "org: {x-sensitive: true, "}, edit: deny("data.total > 5"), want: denies},
		"a_new_approval_rule_is_named": {
			edit: [2]string{"rules:\n", "rules:\n  - {id: ask, effect: require_approval, permissions: [bill.pay], approvers: {self: true}}\n"},
			want: "granted>approval_required ask asks_for_approval",
		},
		"a_new_limit_rule_is_named": {
			edit: [2]string{"rules:\n", "rules:\n  - {id: cap, effect: limit, permissions: [bill.pay], max: 1, window: 1h}\n"},
			want: "granted>granted cap counts",
		},
	} {
		t.Run(name, func(t *testing.T) {
			old := strings.Replace(bank, c.old[0], c.old[1], 1)
			w := newWorld(t, decidetest.ParsePolicy(t, old))
			if c.data == "" {
				c.data = usual
			}
			w.decide(t, decidetest.ParseRequest(t, "subject: {id: ana, tenant: acme}, permission: bill.pay, data: {"+c.data+"}"))
			found, err := Run(w.blocks(t), decidetest.ParsePolicy(t, strings.Replace(old, c.edit[0], c.edit[1], 1)), Options{})
			must(t, err)
			got := ""
			for _, c := range found.Changes {
				got += fmt.Sprintf("%s>%s %s%s %s", c.From, c.To, c.Rule, c.Reason, c.How)
			}
			for _, d := range found.Doubts {
				got += strings.TrimSpace(fmt.Sprint(d.Rule, " ", d.Field, " ", d.Why))
			}
			if got != c.want || found.Decisions != 1 {
				t.Errorf("got %q of %d decisions, want %q", got, found.Decisions, c.want)
			}
		})
	}
}

// The candidate changes a rule on every permission, so no decision takes the short cut.
func BenchmarkReplay(b *testing.B) {
	const kinds, records = 50, 1_000_000
	text := string(workload.Policy(kinds))
	w, stream := newWorld(b, decidetest.ParsePolicy(b, text)), workload.NewStream(kinds, 1)
	for range records / 10 {
		_, err := w.service.DecideBatch(b.Context(), guard, stream.Batch(10))
		must(b, err)
	}
	blocks := w.blocks(b)
	candidate := decidetest.ParsePolicy(b, text+`  - {id: large, effect: deny, permissions: ["*"], when: data.amount > 650}`)
	for b.Loop() {
		found, err := Run(blocks, candidate, Options{Examples: 3})
		if must(b, err); found.Decisions != records || found.Changed == 0 || found.Undetermined > 0 {
			b.Fatalf("%+v", found)
		}
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(b.N*records)/b.Elapsed().Seconds(), "records/s")
	b.ReportMetric(float64(memory.HeapSys>>20), "peak-heap-MiB")
}
