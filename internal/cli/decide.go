package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/internal/offline"
)

type decideOptions struct {
	server        remote
	request       requestFlags
	policy, now   string
	live, explain bool
}

func newDecide(now func() time.Time) *cobra.Command {
	var o decideOptions
	cmd := &cobra.Command{
		Use:   "decide [PERMISSION]",
		Short: "Make one decision and explain it",
		Long: "Make one decision, from a local policy or from the server at PDP_URL with PDP_KEY, and show how each rule\n" +
			"fared. It is a dry run unless --live is given. Flags override the request in a file.\n\n" +
			"Exit codes: 0 granted, 3 denied, 4 approval required, 1 no decision.",
		Example: "  pdp decide post.read --policy policy --subject ana --tenant acme --role member \\\n" +
			"    --data '{id: p1, orgId: acme, authorId: ana, locked: false}'\n" +
			"  pdp decide --request request.json --live --json",
		Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			d, err := o.decide(cmd, args, now())
			if err != nil {
				return err
			}
			if o.server.json {
				err = printJSON(cmd.OutOrStdout(), d)
			} else {
				err = printDecision(cmd.OutOrStdout(), d)
			}
			switch {
			case err != nil || d.GetOutcome() == pdp.Granted:
				return err
			case d.GetOutcome() == pdp.ApprovalRequired:
				return exitApprovalRequired
			default:
				return exitDenied
			}
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	o.request.addFlags(flags)
	flags.StringVarP(&o.policy, "policy", "p", "", "decide from the policy at `PATH`, with no server")
	flags.StringVar(&o.now, "now", "", "with --policy: decide at this RFC 3339 `TIME`")
	flags.BoolVar(&o.live, "live", false, "on a server: really open or spend approvals and charge limits")
	flags.BoolVar(&o.explain, "explain", true, "trace the rules; with an access token, only if asked for")
	o.server.addFlags(flags)
	return cmd
}

func (o *decideOptions) decide(cmd *cobra.Command, args []string, now time.Time) (d *pdp.Decision, err error) {
	local := cmd.Flags().Changed("policy")
	switch {
	case local && (o.live || o.server.url != ""):
		return nil, errors.New("--policy decides with no server, so it cannot go with --live or --url")
	case o.now != "" && !local:
		return nil, errors.New("--now needs --policy; a server uses its own clock")
	case o.now != "":
		if now, err = time.Parse(time.RFC3339, o.now); err != nil {
			return nil, fmt.Errorf("--now: expected a time such as 2030-01-01T09:00:00Z, found %q", o.now)
		}
	}
	req, err := o.request.build(cmd, args)
	if err != nil {
		return nil, err
	}
	// A trace needs the assert capability, which a key that presents access tokens usually lacks.
	if cmd.Flags().Changed("explain") || (req.Explain == nil && req.GetAccessToken() == "") {
		req.Explain = &o.explain
	}
	if !o.live {
		req.DryRun = new(true)
	}
	if local {
		p, err := loadPolicy(o.policy)
		if err != nil {
			return nil, err
		}
		return offline.Decide(p, req, now)
	}
	err = o.server.call(func(client *pdp.Client) error {
		d, err = client.Decide(cmd.Context(), req)
		return err
	})
	return d, err
}
