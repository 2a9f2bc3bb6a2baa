package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit/replay"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/visible"
)

func newReplay(now func() time.Time) *cobra.Command {
	server, period := &remote{}, &pdpv1.QueryAuditRequest{}
	var path string
	var from []string
	var options replay.Options
	cmd := &cobra.Command{
		Use:   "replay --policy PATH [--from FILE...]",
		Short: "Show which recorded decisions a new policy would change",
		Long: "Show which recorded decisions a new policy would change, and which cannot be told from what was recorded.\n" +
			"The exit code is 5 if some would change, and otherwise 6 if some cannot be told.",
		RunE: func(cmd *cobra.Command, more []string) error {
			if len(more) > 0 && len(from) != 1 {
				return fmt.Errorf("usage: %s", cmd.UseLine())
			} else if options.Examples < 0 {
				return errors.New("--examples cannot be negative")
			}
			candidate, err := policy.Load(path)
			if err := cmp.Or(err, checkPeriod(period)); err != nil {
				return err
			}
			options.Since = period.GetSince().AsTime()
			if period.GetUntil() != nil {
				options.Until = period.GetUntil().AsTime()
			}
			var found *replay.Findings
			bar := newProgress(cmd.ErrOrStderr(), "Replaying", now)
			if len(from) > 0 {
				files := &exportFiles{paths: append(from, more...), bar: bar}
				found, err = replay.Run(files.blocks, candidate, options)
				err = files.placed(err)
			} else {
				err = server.call(func(client *pdp.Client) (err error) {
					found, err = replay.Run(serverBlocks(cmd.Context(), client, 0, bar), candidate, options)
					return err
				})
			}
			bar.clear()
			if err != nil {
				return err
			}
			return concludeReplay(cmd.OutOrStdout(), found, server.json)
		},
	}
	flags := cmd.Flags()
	server.addFlags(flags)
	flags.Var(&nonEmptyFlag{singleUseFlag{value: &path}}, "policy", "the candidate policy's `PATH`")
	flags.StringArrayVar(&from, "from", nil, "read this export `FILE`, and any after it, in place of the server's chain")
	flags.IntVar(&options.Examples, "examples", 3, "show `N` decisions of each group")
	addPeriodFlags(flags, period, now)
	_ = cmd.MarkFlagRequired("policy") // It fails only for an unknown flag.
	cmd.MarkFlagsMutuallyExclusive("from", "url")
	return cmd
}

func concludeReplay(w io.Writer, found *replay.Findings, json bool) (err error) {
	if json {
		err = printValue(w, found)
	} else {
		err = printFindings(w, found)
	}
	switch {
	case err != nil:
		return err
	case found.Changed > 0:
		return exitChanged
	case found.Undetermined > 0:
		return exitUndetermined
	}
	return nil
}

func printFindings(w io.Writer, found *replay.Findings) error {
	group := func(title string, g replay.Group) error {
		fmt.Fprintf(w, "\n%s: %s\n", visible.Line(title), count(int(g.Count), "decision"))
		t := newTable(w)
		for _, e := range g.Examples {
			t.row("", e.Time.Format(time.RFC3339), withRemark(e.Subject, e.Tenant), cmp.Or(e.Actor, "-"), withRemark(e.Permission, e.Instance), e.DecisionID)
		}
		return t.flush()
	}
	_, err := fmt.Fprintf(w, "Of %s, %d would change, %d would not, and %d cannot be told.\n",
		count(int(found.Decisions), "decision"), found.Changed, found.Unchanged, found.Undetermined)
	if found.Skipped > 0 {
		fmt.Fprintf(w, "Skipped %d more: retries, prechecks and denials that were not the policy's.\n", found.Skipped)
	}
	for _, c := range found.Changes {
		how := strings.ReplaceAll(string(c.How), "_", " ")
		if !strings.HasPrefix(how, "no longer") {
			how = "now " + how
		}
		err = cmp.Or(err, group(fmt.Sprintf("%s -> %s, as %s %s", c.From, c.To, needer(c.Rule, "the check "+c.Reason), how), c.Group))
	}
	for _, d := range found.Doubts {
		err = cmp.Or(err, group("cannot be told, as "+lackText(d.Lack), d.Group))
	}
	return err
}

func needer(rule, otherwise string) string {
	if rule == "" {
		return otherwise
	}
	return "the rule " + rule
}

func lackText(l replay.Lack) string {
	switch l.Why {
	case replay.NoPolicy:
		return "the policy that decided cannot be rebuilt from these records"
	case replay.Misfit:
		return l.Field + " broke its old schema, perhaps in a field that was not recorded"
	default:
		return fmt.Sprintf("%s needs %s, which was %s", needer(l.Rule, "a schema or another check"), l.Field, map[replay.Why]string{
			replay.NotRecorded: "not recorded", replay.Masked: "masked", replay.OnlyPresent: "recorded only as present", replay.TooLarge: "too large to record",
			replay.Redacted: "redacted",
		}[l.Why])
	}
}
