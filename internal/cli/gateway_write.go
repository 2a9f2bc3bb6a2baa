package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentpdp/agentpdp/internal/config"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/scaffold"
)

const policyHeading = `# pdp gateway add wrote this from what the upstream says of itself, and it is now yours to edit. A tool needs no approval
# only if its server marks it as read-only. A line that is commented out says why it is.
`

// addToProject writes the upstream into the configuration and a file into its policy's folder, or changes nothing.
func (a *addition) addToProject(ctx context.Context, out, notes io.Writer) error {
	file, err := openConfig(a.configPath)
	if err != nil {
		return err
	}
	c := file.config
	if info, err := os.Stat(c.Policy); err == nil && !info.IsDir() {
		return fmt.Errorf("the policy is the one file %s, and --write adds a file to a folder; leave out --write and copy what is printed", c.Policy)
	}
	before, err := policy.Load(c.Policy)
	if err != nil {
		return err
	}
	if c.Gateway != nil && a.audience != "" && a.audience != c.Gateway.Audience {
		return fmt.Errorf("%s already has the audience %s; leave out --audience", a.configPath, c.Gateway.Audience)
	}
	if err := cmp.Or(a.checkOwnFilesHidden(c), a.checkNew(file, before)); err != nil {
		return err
	}
	entry, rules, err := a.read(ctx, notes)
	if err != nil {
		return err
	}
	// Without --name, the name is known only now.
	if err := a.checkNew(file, before); err != nil {
		return err
	}
	rules.DeclareRole = !before.Roles([]string{rules.Role}, nil).Has(rules.Role)
	text, err := file.withUpstream(a.Name, entry, cmp.Or(a.audience, publicURL(c)+"/mcp"))
	if err != nil {
		return err
	}
	policyPath := filepath.Join(c.Policy, a.Name+".yaml")
	if err := createFile(policyPath, policyHeading+rules.YAML()); errors.Is(err, os.ErrExist) {
		return fmt.Errorf("%s already exists, so nothing was written; choose another --name", policyPath)
	} else if err != nil {
		_ = os.Remove(policyPath) // It may never have been made.
		return err
	}
	if _, err = policy.Load(c.Policy); err == nil {
		err = file.replace(text)
	}
	if err != nil {
		// The mistakes are quoted as text, since their places are in files that no longer exist.
		return errors.Join(errors.New("nothing was written: "+err.Error()), os.Remove(policyPath))
	}
	a.report(out, c, rules, policyPath)
	return nil
}

func (a *addition) report(out io.Writer, c *config.Config, rules *scaffold.Policy, policyPath string) {
	held := len(slices.DeleteFunc(slices.Clone(rules.Tools), func(t scaffold.Tool) bool { return !t.NeedsApproval }))
	fmt.Fprintf(out, "Added %s to %s, and wrote %s.\nThe role %s has %s: %d with no approval, and %d with an approval for each call.\n",
		a.Name, shellQuote(a.configPath), shellQuote(policyPath), rules.Role, count(len(rules.Tools), "permission"), len(rules.Tools)-held, held)
	if rules.DeclareRole {
		fmt.Fprintln(out, "That role is new. Give it to people in their keys, in their tokens or under `subjects` in the policy.")
	}
	if c.Gateway == nil {
		fmt.Fprintln(out, "The gateway was off, so restart the server if it is running.")
	}
	fmt.Fprintf(out, "An agent's token needs the new scopes. To create one: pdp token --agent NAME --scope %s\n", shellQuote(a.Name+":*"))
	fmt.Fprintf(out, "MCP clients connect to %s/mcp.\n", publicURL(c))
}

// checkNew refuses a name that the project already uses.
func (a *addition) checkNew(file *configText, p *policy.Policy) error {
	if file.root.Get("gateway").Get("upstreams").Get(a.Name) != nil {
		return fmt.Errorf("%s already has the upstream %s, so nothing was written; choose another --name", a.configPath, a.Name)
	}
	if p.Resource(a.Name) != nil {
		return fmt.Errorf("the policy already has the resource %s, so nothing was written; choose another --name", a.Name)
	}
	return nil
}

// checkOwnFilesHidden refuses a command that is handed a folder with pdp's own files in it. Through such a server an agent could
// read the secret that signs its tokens, or rewrite its own policy.
func (a *addition) checkOwnFilesHidden(c *config.Config) error {
	if a.Command == nil {
		return nil
	}
	for _, arg := range a.Command.Args[1:] {
		served := arg
		if _, value, found := strings.Cut(arg, "="); found && strings.HasPrefix(arg, "-") {
			served = value
		}
		if served == "" {
			continue
		}
		if !filepath.IsAbs(served) {
			served = filepath.Join(a.Command.Dir, served)
		}
		for _, own := range []string{a.configPath, c.Policy, c.DataDir, c.SecretFile} {
			if own != "" && holds(served, own) {
				return fmt.Errorf("the argument %s would give the server pdp's own %s; serve a folder that is apart from pdp's files", shellQuote(arg), own)
			}
		}
	}
	return nil
}

// holds reports whether path is folder or lies below it, once links are followed.
func holds(folder, path string) bool {
	resolve := func(path string) string {
		path, _ = filepath.Abs(path)
		if target, err := filepath.EvalSymlinks(path); err == nil {
			return target
		}
		return path
	}
	relative, err := filepath.Rel(resolve(folder), resolve(path))
	return err == nil && filepath.IsLocal(relative)
}

// publicURL returns where callers reach a server with this configuration.
func publicURL(c *config.Config) string {
	host, port, _ := net.SplitHostPort(c.Listen)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	scheme := "http://"
	if c.TLS != nil {
		scheme = "https://"
	}
	return cmp.Or(c.PublicURL, scheme+net.JoinHostPort(host, port))
}
