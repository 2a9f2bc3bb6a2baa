package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
)

func newToken() *cobra.Command {
	server, req := &remote{}, &pdpv1.CreateAgentTokenRequest{}
	var lifetime string
	cmd := &cobra.Command{
		Use:   "token --agent NAME",
		Short: "Print a gateway token for one of your agents",
		Long: "Print a token with which an agent calls the gateway for you. PDP_KEY must be your own key, and its entry must list\n" +
			"the agent under `agents`. Only the token goes to standard output; its id and expiry go to standard error.",
		Example: "  pdp token --agent assistant --scope 'fs:*'\n  pdp token --agent assistant --scope post:read --expires-in 8h",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if req.GetAgent() == "" {
				return errors.New("name the agent that will hold the token, as in: pdp token --agent assistant --scope 'fs:*'")
			}
			if cmd.Flags().Changed("expires-in") {
				d, err := parseLifetime(lifetime)
				if err != nil {
					return err
				}
				req.Lifetime = durationpb.New(d)
			}
			return server.call(func(client *pdp.Client) error {
				res, err := ask(cmd.Context(), client.Admin.CreateAgentToken, req)
				if err != nil {
					return err
				}
				if server.json {
					return printJSON(cmd.OutOrStdout(), res)
				}
				fmt.Fprintf(cmd.ErrOrStderr(), "The token expires at %s. To end it sooner: pdp revoke --token-id %s\n", timeText(res.GetExpiresAt()), res.GetTokenId())
				if len(res.GetScopes()) == 0 {
					fmt.Fprintln(cmd.ErrOrStderr(), "It has no --scope, so the agent has only its `standing` list in the policy.")
				}
				_, err = fmt.Fprintln(cmd.OutOrStdout(), res.GetToken())
				return err
			})
		},
	}
	flags := cmd.Flags()
	server.addFlags(flags)
	flags.Var(&singleUseFlag{value: &req.Agent}, "agent", "the `NAME` of the agent that will hold the token")
	flags.StringArrayVar(&req.Scopes, "scope", nil, "a `SCOPE` that the agent may use, such as post:read or 'post:*'; repeat the flag for more")
	flags.StringVar(&lifetime, "expires-in", "7d", "how long the token lasts, as a `DURATION` from 1m to 90d")
	return cmd
}

// parseLifetime reads a Go duration, or a whole number of days.
func parseLifetime(text string) (time.Duration, error) {
	if number, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.ParseUint(number, 10, 16); err == nil {
			return time.Duration(days) * 24 * time.Hour, nil
		}
	} else if d, err := time.ParseDuration(text); err == nil {
		return d, nil
	}
	return 0, errors.New("--expires-in must be a duration from 1m to 90d, such as 30m, 8h or 30d")
}
