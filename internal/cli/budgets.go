package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
)

func newBudgets() *cobra.Command {
	server, req := &remote{}, &pdpv1.ListBudgetsRequest{}
	var pages pager
	cmd := onServer(server, "budgets", "List the charges that count against each limit now", func(cmd *cobra.Command, client *pdp.Client) error {
		list := &pdpv1.ListBudgetsResponse{}
		fetch := func(size int32, token string) (page, int, error) {
			req.PageSize, req.PageToken = size, token
			res, err := ask(cmd.Context(), client.Admin.ListBudgets, req)
			return res, len(res.GetBudgets()), err
		}
		return pages.print(cmd, server.json, list, fetch, func(w io.Writer) error { return printBudgets(w, list.GetBudgets()) })
	})
	flags := cmd.Flags()
	pages.addFlag(flags, "counters")
	flags.StringVar(&req.Rule, "rule", "", "only the counters of the rule with this `ID`")
	flags.StringVar(&req.Tenant, "tenant", "", "only those counted within this `TENANT`")
	flags.StringVar(&req.Subject, "subject", "", "only those of the subject with this `ID`")
	flags.StringVar(&req.Actor, "actor", "", "only those of the agent with this `ID`")
	return cmd
}

func printBudgets(w io.Writer, budgets []*pdpv1.Budget) error {
	if len(budgets) == 0 {
		_, err := fmt.Fprintln(w, "No budgets have been charged.")
		return err
	}
	number := func(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }
	t := newTable(w)
	t.row("RULE", "USED", "MAX", "RESETS", "PER")
	for _, b := range budgets {
		var per []string
		for _, dimension := range slices.Sorted(maps.Keys(b.GetPer())) {
			per = append(per, dimension+"="+shellQuote(b.GetPer()[dimension]))
		}
		t.row(b.GetRule(), number(b.GetUsed()), number(b.GetMax()), timeText(b.GetResetsAt()), cmp.Or(strings.Join(per, " "), "-"))
	}
	return t.flush()
}
