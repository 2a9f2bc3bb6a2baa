package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/scaffold"
	"github.com/agentpdp/agentpdp/internal/visible"
)

// addition is an upstream that is to be put behind the gateway.
type addition struct {
	upstream.Config
	audience, only, role string
	// env has the values of --env, and envEntries the same as the configuration is to have them.
	env        []string
	envEntries map[string]string
	write      bool
	configPath string
}

func newGatewayAdd() *cobra.Command {
	a := &addition{}
	cmd := &cobra.Command{
		Use:   "add {URL | -- COMMAND [ARGUMENT...]}",
		Short: "Read an agent's card or a server's tools, and print or write the configuration and policy to start from",
		Example: "  pdp gateway add https://agent.example.com\n  pdp gateway add --mcp https://tools.example.com/mcp\n" +
			"  pdp gateway add --write --name fs --role editor -- npx -y @modelcontextprotocol/server-filesystem ./files",
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.check(cmd, args); err != nil {
				return err
			}
			if a.write {
				return a.addToProject(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
			}
			entry, rules, err := a.read(cmd.Context(), cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			rules.DeclareRole = a.role == ""
			var parts []string
			if a.only != "policy" {
				parts = append(parts, "# For pdp.yaml. If it has a gateway section, take only the upstream.\n"+
					gatewaySection(cmp.Or(a.audience, "http://"+defaultListen+"/a2a"), entry))
			}
			if a.only != "config" {
				parts = append(parts, "# For a file in the policy's folder. It grants nothing to anyone without the role.\n"+rules.YAML())
			}
			_, err = io.WriteString(cmd.OutOrStdout(), strings.Join(parts, "---\n"))
			return err
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&a.MCP, "mcp", false, "the URL is an MCP server's endpoint")
	flags.StringVar(&a.Name, "name", "", "the upstream's `NAME` (default: from its own)")
	flags.StringVar(&a.role, "role", "", "the `ROLE` that may use it (default: a new one, NAME-user)")
	flags.StringArrayVar(&a.env, "env", nil, "give the command a `VARIABLE`: NAME=VALUE, or NAME to take it from pdp's environment")
	flags.StringVar(&a.Auth.BearerFile, "bearer-file", "", "a `FILE` with the token that the upstream wants")
	flags.StringVar(&a.TLS.CA, "ca-file", "", "a `FILE` with the certificate of the upstream's private authority")
	flags.StringVar(&a.audience, "audience", "", "the `AUDIENCE` of the access tokens that the gateway accepts (default: its own URL)")
	flags.StringVar(&a.only, "only", "", "print only this `PART`: config or policy")
	flags.BoolVar(&a.write, "write", false, "add the upstream to the configuration, and a file to its policy's folder")
	flags.StringVarP(&a.configPath, "config", "c", configFile, "the configuration `FILE` that --write changes")
	return cmd
}

// check refuses, before any credential is sent or any program started, what the server would refuse.
func (a *addition) check(cmd *cobra.Command, args []string) error {
	switch {
	case a.Name != "" && !upstream.ValidName(a.Name):
		return errors.New("--name is a letter and up to 31 more letters, digits and hyphens")
	case strings.Contains(a.role, "*"):
		return errors.New("--role names one role; * is not a pattern here")
	case a.only != "" && a.only != "config" && a.only != "policy":
		return errors.New("--only is config or policy")
	case a.only != "" && a.write:
		return errors.New("--only chooses what is printed, so it does not go with --write")
	case cmd.Flag("config").Changed && !a.write:
		return errors.New("--config names the file that --write changes; add --write")
	case cmd.ArgsLenAtDash() == 0 && len(args) > 0:
		return a.checkCommand(args)
	case len(args) != 1:
		return errors.New("expected one URL, or -- and then the command that starts an MCP server")
	case a.env != nil:
		return errors.New("--env is for a command, not for a URL")
	}
	a.URL = args[0]
	return a.checkURL()
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func (a *addition) checkCommand(args []string) error {
	if a.Auth.BearerFile != "" || a.TLS.CA != "" {
		return errors.New("--ca-file and --bearer-file are for a URL; give a command its credentials with --env")
	}
	// The server starts the command in the configuration's folder.
	dir, err := filepath.Abs(filepath.Dir(a.configPath))
	a.MCP, a.Command, a.envEntries = true, &upstream.Command{Args: args, Dir: dir, Env: map[string]string{}}, map[string]string{}
	for _, variable := range a.env {
		name, value, set := strings.Cut(variable, "=")
		if !variableName.MatchString(name) {
			return errors.New("--env is NAME=VALUE or NAME, where a name has letters, digits and underscores")
		}
		a.envEntries[name] = literal(value)
		if !set {
			value, set = os.LookupEnv(name)
			if !set {
				return fmt.Errorf("--env names %s, which is not set", name)
			}
			a.envEntries[name] = scaffold.Scalar("${" + name + "}")
		}
		a.Command.Env[name] = value
	}
	return err
}

func (a *addition) checkURL() error {
	u, err := url.Parse(a.URL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.ContainsAny(a.URL, "# ") {
		return errors.New("expected a URL such as https://agent.example.com, with no credentials, space or fragment; put -- before a command")
	}
	address, _ := netip.ParseAddr(u.Hostname())
	if local := address.IsLoopback() || u.Hostname() == "localhost"; u.Scheme == "http" && (a.TLS.CA != "" || a.Auth.BearerFile != "" && !local) {
		return errors.New("--ca-file and --bearer-file need an https URL")
	}
	// The server would look for a relative path beside its configuration.
	for _, path := range []*string{&a.Auth.BearerFile, &a.TLS.CA} {
		if *path != "" && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	return err
}

func (a *addition) discover(ctx context.Context) (*upstream.Offer, error) {
	hint := "for an MCP server, add --mcp"
	if a.Command != nil {
		hint = "the command must start an MCP server that speaks over stdio"
	} else if a.MCP {
		hint = "for an A2A agent, leave out --mcp"
	}
	ctx, stop := untilSignal(ctx)
	defer stop()
	offer, err := upstream.Discover(ctx, a.Config)
	if err != nil {
		return nil, fmt.Errorf("read the upstream (%s): %s", hint, visible.Line(err.Error()))
	}
	return offer, nil
}

var nameWord = regexp.MustCompile(`[a-z][a-z0-9]*`)

// read asks the upstream what it offers, and returns its entry for `upstreams` and its policy. It also chooses the name.
func (a *addition) read(ctx context.Context, notes io.Writer) (entry string, rules *scaffold.Policy, err error) {
	offer, err := a.discover(ctx)
	if err != nil {
		return "", nil, err
	}
	if offer.Problem != "" {
		fmt.Fprintf(notes, "Only a part of the upstream's list could be read: %s.\n", scaffold.Summary(offer.Problem))
	}
	own := strings.Join(nameWord.FindAllString(strings.ToLower(offer.Name), 3), "-")
	a.Name = cmp.Or(a.Name, own[:min(len(own), 32)], "agent")
	rules = &scaffold.Policy{Resource: a.Name, Role: cmp.Or(a.role, a.Name+"-user")}
	entry = a.address()
	if !a.MCP {
		// An agent that reads free text does what the text says, whichever skill is named.
		rules.Tools = []scaffold.Tool{{Name: "ask", Description: cmp.Or(offer.Description, "Ask "+a.Name)}}
		entry += "permission: " + literal(a.Name+".ask") + "\n"
	}
	pins := map[string]string{}
	for i, skill := range offer.Skills {
		var unfit error
		if _, valid := upstream.SkillID(a.Name, skill.ID); !valid {
			unfit = errors.New("its id cannot be part of an MCP tool name")
		} else if a.MCP {
			unfit = offer.Tools[i].Check()
		}
		if unfit != nil {
			fmt.Fprintf(notes, "Left out %s: %s.\n", scaffold.Summary(skill.ID), scaffold.Summary(unfit.Error()))
		} else if a.MCP && pins[skill.ID] == "" {
			pins[skill.ID], rules.Tools = upstream.PinOf(offer.Tools[i].Definition), append(rules.Tools, scaffoldTool(offer.Tools[i]))
		}
	}
	if len(rules.Tools) == 0 {
		return "", nil, errors.New("the server has no tool that the gateway can publish")
	}
	if a.MCP {
		entry += "skills:\n"
		for i, action := range rules.Actions() {
			tool := rules.Tools[i].Name
			entry += scaffold.Indent(skillEntry(tool, a.Name+"."+action, pins[tool]), 2)
		}
	}
	return literal(a.Name) + ":\n" + scaffold.Indent(entry, 2), rules, nil
}

// address returns the keys of the upstream's entry that say how it is reached.
func (a *addition) address() (text string) {
	switch {
	case a.Command != nil:
		args := make([]string, len(a.Command.Args))
		for i, arg := range a.Command.Args {
			args[i] = literal(arg)
		}
		text = "command: [" + strings.Join(args, ", ") + "]\n"
	case a.MCP:
		text = "mcp: " + literal(a.URL) + "\n"
	default:
		text = "a2a: " + literal(a.URL) + "\n"
	}
	if len(a.envEntries) > 0 {
		text += "env:\n"
	}
	for _, name := range slices.Sorted(maps.Keys(a.envEntries)) {
		text += "  " + scaffold.Scalar(name) + ": " + a.envEntries[name] + "\n"
	}
	if a.Auth.BearerFile != "" {
		text += "auth: {bearer_file: " + literal(a.Auth.BearerFile) + "}\n"
	}
	if a.TLS.CA != "" {
		text += "tls: {ca: " + literal(a.TLS.CA) + "}\n"
	}
	return text
}

func scaffoldTool(tool *upstream.Tool) scaffold.Tool {
	return scaffold.Tool{Name: tool.Name, Description: tool.Description, InputSchema: tool.InputSchema, NeedsApproval: !tool.ReadOnly()}
}

func skillEntry(id, permission, pin string) string {
	return fmt.Sprintf("%s: {permission: %s, pin: %s}\n", scaffold.Scalar(id), literal(permission), literal(pin))
}

func gatewaySection(audience, entry string) string {
	return "gateway:\n  audience: " + literal(audience) + "\n  upstreams:\n" + scaffold.Indent(entry, 4)
}

// literal returns text as a value of the configuration, where ${ would otherwise read the environment.
func literal(text string) string { return scaffold.Scalar(strings.ReplaceAll(text, "${", "$${")) }
