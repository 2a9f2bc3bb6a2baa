package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/scaffold"
	"github.com/agentpdp/agentpdp/internal/visible"
)

// newGatewayReview asks the server and not the upstream, so that an operator accepts just what the gateway was offered,
// and needs none of the upstream's credentials.
func newGatewayReview() *cobra.Command {
	server := &remote{}
	cmd := &cobra.Command{
		Use:   "review UPSTREAM",
		Short: "Show the tools that are new or have changed since they were pinned, and how to accept each",
		Args:  arguments(1, 1),
		RunE: server.run(func(cmd *cobra.Command, client *pdp.Client, args []string) error {
			res, err := ask(cmd.Context(), client.Gateway.ListUpstreams, &pdpv1.ListUpstreamsRequest{DefinitionsOf: args[0]})
			if err != nil {
				return err
			}
			i := slices.IndexFunc(res.GetUpstreams(), func(u *pdpv1.Upstream) bool { return u.GetName() == args[0] })
			if i < 0 {
				return fmt.Errorf("the gateway has no upstream %q; `pdp gateway status` lists them", args[0])
			}
			if server.json {
				return printJSON(cmd.OutOrStdout(), res.GetUpstreams()[i])
			}
			_, err = io.WriteString(cmd.OutOrStdout(), visible.Text(review(res.GetUpstreams()[i])))
			return err
		}),
	}
	server.addFlags(cmd.Flags())
	return cmd
}

func review(u *pdpv1.Upstream) (text string) {
	for _, w := range u.GetWithheld() {
		if w.GetPin() == "" {
			continue
		}
		definition, action := jsontext.Value(w.GetDefinition()), scaffold.ActionName(w.GetId())
		_ = definition.Indent(jsontext.WithIndent("  ")) // If masking a secret has broken it, it is shown as it is.
		text += fmt.Sprintf("%s is withheld: %s. The upstream now offers:\n\n%s\n\n", w.GetId(), w.GetReason(), scaffold.Indent(string(definition), 2))
		if tool, err := upstream.ParseTool(definition); err == nil && u.GetProtocol() == "mcp" {
			advice := "The server does not mark it as read-only, so check that a rule requires an approval for it."
			if tool.ReadOnly() {
				advice = "The server marks it as read-only."
			}
			text += advice + " For this definition, the policy's action would be:\n\n" + scaffold.Indent(scaffold.Action(action, scaffoldTool(tool)), 2) + "\n"
		}
		if w.GetChanged() {
			text += fmt.Sprintf("To accept it, bring the policy up to date and run:\n\n  pdp gateway accept -- %s %s %s\n\n",
				shellQuote(u.GetName()), shellQuote(w.GetId()), w.GetPin())
		} else {
			text += "To publish it, give it an action and an allow rule in the policy, and add this to the upstream's skills:\n\n  " +
				skillEntry(w.GetId(), u.GetName()+"."+action, w.GetPin()) + "\n"
		}
	}
	if text == "" {
		return "No tool of " + u.GetName() + " is new or has changed since it was pinned.\n"
	}
	return text
}

func newGatewayAccept() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "accept UPSTREAM TOOL PIN",
		Short: "Put the pin of a definition that `pdp gateway review` has shown into the configuration",
		Args:  arguments(3, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !upstream.ValidPin(args[2]) {
				return errors.New("a pin is sha256: and 64 hexadecimal digits; copy it from `pdp gateway review`")
			}
			file, err := openConfig(path)
			if err != nil {
				return err
			}
			text, err := file.withPin(args[0], args[1], args[2])
			if err != nil {
				return err
			}
			if err := file.replace(text); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Changed the pin of %s in %s. A server that reads this file publishes the tool while "+
				"the upstream offers that definition.\n", args[1], shellQuote(path))
			return err
		},
	}
	cmd.Flags().StringVarP(&path, "config", "c", configFile, "the configuration `FILE`")
	return cmd
}
