package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/visible"
)

func newRevoke() *cobra.Command {
	server := &remote{}
	var made *pdpv1.RevokeResponse
	cmd := onRevocation(server, "revoke", "Deny everything to an agent, a subject or a token", "Revoked",
		func(ctx context.Context, client *pdp.Client, req *pdpv1.RevokeRequest) (_ revocationResponse, err error) {
			made, err = ask(ctx, client.Admin.Revoke, req)
			return made, err
		})
	cmd.PostRun = func(cmd *cobra.Command, _ []string) {
		if made.GetWarning() != "" {
			fmt.Fprintln(cmd.ErrOrStderr(), "Warning:", visible.Line(made.GetWarning()),
				"The id and the tenant must be spelt as in `pdp audit query`, with any subject_prefix.")
		}
	}
	server.addFlags(cmd.PersistentFlags())
	cmd.AddCommand(newRevokeList(server), onRevocation(server, "lift", "End a revocation, named as it was made", "Lifted the revocation of",
		func(ctx context.Context, client *pdp.Client, req *pdpv1.RevokeRequest) (revocationResponse, error) {
			return ask(ctx, client.Admin.LiftRevocation, &pdpv1.LiftRevocationRequest{
				Actor: req.GetActor(), Subject: req.GetSubject(), TokenId: req.GetTokenId(), Tenant: req.GetTenant(), Reason: req.GetReason(),
			})
		}))
	return cmd
}

type revocationResponse interface{ GetRevocation() *pdpv1.Revocation }

// onRevocation returns a command that makes one call about the target in its flags, and says what was done.
func onRevocation(server *remote, name, short, done string, do func(context.Context, *pdp.Client, *pdpv1.RevokeRequest) (revocationResponse, error)) *cobra.Command {
	req := &pdpv1.RevokeRequest{}
	cmd := &cobra.Command{
		Use:   name + " (--actor ID | --subject ID | --token-id JTI)",
		Short: short,
		Args:  arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("tenant") && req.GetTenant() == "" {
				// A script's unset variable must not reach every tenant.
				return errors.New("--tenant is empty; name a tenant, or leave the flag out for all of them")
			}
			return server.call(func(client *pdp.Client) error {
				res, err := do(cmd.Context(), client, req)
				if err != nil {
					return err
				}
				r := res.GetRevocation()
				if server.json {
					return printJSON(cmd.OutOrStdout(), r)
				}
				kind, id := revokedTarget(r)
				_, err = fmt.Fprintln(cmd.OutOrStdout(), visible.Line(fmt.Sprintf("%s the %s %s in %s.", done, kind, id, revokedWhere(r))))
				return err
			})
		},
	}
	flags := cmd.Flags()
	flags.Var(&singleUseFlag{value: &req.Actor}, "actor", "the agent with this `ID`, wherever in a call it stands")
	flags.Var(&singleUseFlag{value: &req.Subject}, "subject", "the person with this `ID`, their own credentials and verdicts included")
	flags.Var(&singleUseFlag{value: &req.TokenId}, "token-id", "the access token with this `JTI`")
	flags.Var(&singleUseFlag{value: &req.Tenant}, "tenant", "only in this `TENANT` (default: all, or the only one that the key reaches)")
	flags.StringVarP(&req.Reason, "reason", "m", "", "say why, in `TEXT` that administrators and auditors can read")
	cmd.MarkFlagsOneRequired("actor", "subject", "token-id")
	cmd.MarkFlagsMutuallyExclusive("actor", "subject", "token-id")
	return cmd
}

// singleUseFlag is a text flag that cannot be repeated: if the last value won, the user would think the others revoked too.
type singleUseFlag struct {
	value *string
	set   bool
}

func (o *singleUseFlag) String() string { return *o.value }

func (o *singleUseFlag) Type() string { return "string" }

func (o *singleUseFlag) Set(value string) error {
	if o.set {
		return errors.New("it is given twice; run the command once for each")
	}
	*o.value, o.set = value, true
	return nil
}

func newRevokeList(server *remote) *cobra.Command {
	var pages pager
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the revocations in force, newest first",
		Args:  arguments(0, 0),
		RunE: server.run(func(cmd *cobra.Command, client *pdp.Client, _ []string) error {
			list := &pdpv1.ListRevocationsResponse{}
			fetch := func(size int32, token string) (page, int, error) {
				res, err := ask(cmd.Context(), client.Admin.ListRevocations, &pdpv1.ListRevocationsRequest{PageSize: size, PageToken: token})
				return res, len(res.GetRevocations()), err
			}
			return pages.print(cmd, server.json, list, fetch, func(w io.Writer) error { return printRevocations(w, list.GetRevocations()) })
		}),
	}
	pages.addFlag(cmd.Flags(), "revocations")
	return cmd
}

func printRevocations(w io.Writer, list []*pdpv1.Revocation) error {
	if len(list) == 0 {
		_, err := fmt.Fprintln(w, "No revocations.")
		return err
	}
	t := newTable(w)
	t.row("KIND", "ID", "IN", "SINCE", "BY", "REASON")
	for _, r := range list {
		kind, id := revokedTarget(r)
		t.row(kind, id, revokedWhere(r), timeText(r.GetTime()), cmp.Or(r.GetRevokedBy(), "-"), cmp.Or(r.GetReason(), "-"))
	}
	return t.flush()
}

func revokedTarget(r *pdpv1.Revocation) (kind, id string) {
	switch {
	case r.GetActor() != "":
		return "agent", r.GetActor()
	case r.GetSubject() != "":
		return "subject", r.GetSubject()
	default:
		return "token", r.GetTokenId()
	}
}

func revokedWhere(r *pdpv1.Revocation) string {
	switch {
	case r.GetAllTenants():
		return "every tenant"
	case r.GetTenant() == "":
		return "calls with no tenant"
	default:
		return "tenant " + r.GetTenant()
	}
}
