package cli

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

func newApprovals(now func() time.Time) *cobra.Command {
	server := &remote{}
	cmd := newGroup("approvals", "See and settle approvals",
		newApprovalsList(server, now),
		onApproval(server, "show", "Show an approval, with all that it would let run",
			func(ctx context.Context, client *pdp.Client, token string) (approvalResponse, error) {
				return ask(ctx, client.Approvals.GetApproval, &pdpv1.GetApprovalRequest{Token: token})
			}),
		newVerdict(server, "approve", "Approve, as the person whose key this is", pdpv1.Verdict_VERDICT_APPROVE),
		newVerdict(server, "reject", "Reject, as the person whose key this is", pdpv1.Verdict_VERDICT_REJECT),
		onApproval(server, "cancel", "Withdraw an approval that has not been used",
			func(ctx context.Context, client *pdp.Client, token string) (approvalResponse, error) {
				return ask(ctx, client.Approvals.CancelApproval, &pdpv1.CancelApprovalRequest{Token: token})
			}),
	)
	cmd.Long = "See and settle approvals on the server at PDP_URL. To approve or reject, PDP_KEY must be a person's key."
	server.addFlags(cmd.PersistentFlags())
	return cmd
}

type approvalResponse interface{ GetApproval() *pdp.Approval }

// onApproval returns a command that makes one call about a token and prints the approval as it then stands.
func onApproval(server *remote, name, short string, do func(context.Context, *pdp.Client, string) (approvalResponse, error)) *cobra.Command {
	return &cobra.Command{
		Use:   name + " TOKEN",
		Short: short,
		Args:  arguments(1, 1),
		RunE: server.run(func(cmd *cobra.Command, client *pdp.Client, args []string) error {
			res, err := do(cmd.Context(), client, args[0])
			if err != nil {
				return err
			}
			if server.json {
				return printJSON(cmd.OutOrStdout(), res.GetApproval())
			}
			return printApproval(cmd.OutOrStdout(), res.GetApproval())
		}),
	}
}

func newVerdict(server *remote, name, short string, verdict pdpv1.Verdict) *cobra.Command {
	var comment string
	cmd := onApproval(server, name, short, func(ctx context.Context, client *pdp.Client, token string) (approvalResponse, error) {
		return ask(ctx, client.Approvals.ResolveApproval, &pdpv1.ResolveApprovalRequest{Token: token, Verdict: verdict, Comment: comment})
	})
	cmd.Flags().StringVarP(&comment, "comment", "m", "", "say why, in `TEXT` that all who see the approval can read")
	return cmd
}

func newApprovalsList(server *remote, now func() time.Time) *cobra.Command {
	states := map[string]pdpv1.ApprovalState{"all": pdpv1.ApprovalState_APPROVAL_STATE_UNSPECIFIED}
	for number := range pdpv1.ApprovalState_name {
		if state := pdpv1.ApprovalState(number); number != 0 {
			states[stateName(state)] = state
		}
	}
	names := slices.Sorted(maps.Keys(states))

	var name string
	var pages pager
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the approvals that this key may see, newest first",
		Args:  arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			state, ok := states[name]
			if !ok {
				return fmt.Errorf("unknown state %q%s", name, yamldoc.Suggest(name, names))
			}
			return server.call(func(client *pdp.Client) error {
				list := &pdpv1.ListApprovalsResponse{}
				fetch := func(size int32, token string) (page, int, error) {
					res, err := ask(cmd.Context(), client.Approvals.ListApprovals, &pdpv1.ListApprovalsRequest{State: state, PageSize: size, PageToken: token})
					return res, len(res.GetApprovals()), err
				}
				return pages.print(cmd, server.json, list, fetch, func(w io.Writer) error { return printApprovals(w, list.GetApprovals(), now()) })
			})
		},
	}
	cmd.Flags().StringVar(&name, "state", "pending", "only those in this `STATE`: "+strings.Join(names, ", "))
	pages.addFlag(cmd.Flags(), "approvals")
	return cmd
}
