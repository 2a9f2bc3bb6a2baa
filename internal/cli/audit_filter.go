package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/timestamppb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit/report"
)

func addFilterFlags(flags *pflag.FlagSet, q *pdpv1.QueryAuditRequest, now func() time.Time) {
	text := func(value *string, name, usage string) {
		flags.Var(&nonEmptyFlag{singleUseFlag{value: value}}, name, usage)
	}
	text(&q.Tenant, "tenant", "only records in this `TENANT`")
	text(&q.Subject, "subject", "only those for the person with this `ID`")
	text(&q.Actor, "actor", "only those with the agent of this `ID` anywhere in the call")
	text(&q.Permission, "permission", "only those about this `PERMISSION`")
	text(&q.DecisionId, "decision", "only those about the decision with this `ID`")
	text(&q.ApprovalToken, "approval", "only those about the approval with this `TOKEN`")
	text(&q.TaskId, "task", "only those about the gateway task with this `ID`")
	outcomes, kinds := choiceOf(&q.Outcome, pdpv1.Outcome_name, report.OutcomeName), choiceOf(&q.Kind, pdpv1.AuditKind_name, report.KindName)
	flags.Var(outcomes, "outcome", "only decisions with this `OUTCOME`: "+outcomes.list())
	flags.Var(kinds, "kind", "only records of this `KIND`: "+kinds.list())
	addPeriodFlags(flags, q, now)
}

func addPeriodFlags(flags *pflag.FlagSet, q *pdpv1.QueryAuditRequest, now func() time.Time) {
	flags.Var(&timeFlag{&q.Since, now}, "since", "from this `TIME` on"+momentForms)
	flags.Var(&timeFlag{&q.Until, now}, "until", "before this `TIME`")
}

func checkPeriod(q *pdpv1.QueryAuditRequest) error {
	if q.GetSince() != nil && q.GetUntil() != nil && !q.GetSince().AsTime().Before(q.GetUntil().AsTime()) {
		return errors.New("--since must be earlier than --until")
	}
	return nil
}

// nonEmptyFlag is a flag that cannot be empty: a script's unset variable must not switch a filter or a check off.
type nonEmptyFlag struct{ singleUseFlag }

func (f *nonEmptyFlag) Set(text string) error {
	if text == "" {
		return errors.New("it is empty; give a value, or leave the flag out")
	}
	return f.singleUseFlag.Set(text)
}

// choice is a flag that takes a value of an enum by its short name.
type choice[E ~int32] struct {
	value  *E
	byName map[string]E
}

func choiceOf[E ~int32](value *E, numbers map[int32]string, name func(E) string) *choice[E] {
	c := &choice[E]{value, map[string]E{}}
	for number := range numbers {
		if number != 0 {
			c.byName[name(E(number))] = E(number)
		}
	}
	return c
}

func (c *choice[E]) list() string { return strings.Join(slices.Sorted(maps.Keys(c.byName)), ", ") }

func (c *choice[E]) Set(text string) error {
	if *c.value != 0 {
		return errors.New("it can be given only once")
	}
	*c.value = c.byName[strings.ReplaceAll(strings.ToLower(text), "-", "_")]
	if *c.value == 0 {
		return fmt.Errorf("it must be one of %s", c.list())
	}
	return nil
}

func (*choice[E]) String() string { return "" }
func (*choice[E]) Type() string   { return "name" }

const momentForms = ": RFC 3339, a date in UTC, or an age such as 90m or 30d"

// timeFlag is a flag that takes a time.
type timeFlag struct {
	value **timestamppb.Timestamp
	now   func() time.Time
}

func (m *timeFlag) Set(text string) error {
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		at, err = time.Parse(time.DateOnly, text)
	}
	if age, failure := time.ParseDuration(text); failure == nil && age >= 0 {
		at, err = m.now().Add(-age), nil
	} else if number, inDays := strings.CutSuffix(text, "d"); inDays {
		if days, failure := strconv.ParseUint(number, 10, 16); failure == nil {
			at, err = m.now().UTC().AddDate(0, 0, -int(days)), nil
		}
	}
	if err != nil {
		return errors.New("it must look like 2030-01-31T09:00:00Z, 2030-01-31, 90m or 30d")
	}
	*m.value = timestamppb.New(at)
	return nil
}

func (*timeFlag) String() string { return "" }
func (*timeFlag) Type() string   { return "time" }
