package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v4"

	"github.com/agentpdp/agentpdp/internal/identity"
)

// keyEntry is one item of `keys` in the configuration.
type keyEntry struct {
	Name        string     `yaml:"name"`
	SHA256      string     `yaml:"sha256"`
	Can         []string   `yaml:"can,omitempty,flow"`
	Audiences   []string   `yaml:"audiences,omitempty,flow"`
	Permissions []string   `yaml:"permissions,omitempty,flow"`
	Tenants     []string   `yaml:"tenants,omitempty,flow"`
	Person      *keyPerson `yaml:"person,omitempty,flow"`
	Agents      []string   `yaml:"agents,omitempty,flow"`
	Actor       string     `yaml:"actor,omitempty"`
}

type keyPerson struct {
	ID     string   `yaml:"id"`
	Tenant string   `yaml:"tenant,omitempty"`
	Roles  []string `yaml:"roles,omitempty"`
}

// generate makes a fresh key, and returns it with its entry, indented to stand under `keys:`.
func (e keyEntry) generate() (key, entry string, err error) {
	key, e.SHA256 = identity.GenerateKey()
	text, err := yaml.Marshal([]keyEntry{e})
	for line := range strings.Lines(string(text)) {
		entry += "  " + line
	}
	return key, entry, err
}

func newKeygen() *cobra.Command {
	var capabilities []string
	for _, capability := range identity.Capabilities() {
		capabilities = append(capabilities, string(capability))
	}
	var e keyEntry
	var person keyPerson
	cmd := &cobra.Command{
		Use:   "keygen NAME",
		Short: "Make an API key and its entry for the configuration",
		Long: "Make an API key. The key goes to standard error and is stored nowhere; its entry, which holds only a hash,\n" +
			"goes to standard output, to be put under `keys:` in the configuration.",
		Example: "  pdp keygen posts-agent --can decide,assert\n  pdp keygen dana --person dana --tenant acme --role editor >> pdp.yaml",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			e.Name = args[0]
			if err := e.complete(cmd, person); err != nil {
				return err
			}
			key, entry, err := e.generate()
			if err != nil {
				return err
			}
			// Appended to a configuration, a faulty entry would stop the whole of it from loading.
			if err := checkConfig(fmt.Sprintf(starterConfig, defaultListen, entry)); err != nil {
				return fmt.Errorf("the server would refuse this key: %w", err)
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "The key, shown only now:\n\n  %s\n\nIts entry, to go under `keys:` in %s:\n\n", key, configFile)
			_, err = fmt.Fprint(cmd.OutOrStdout(), entry)
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&e.Can, "can", nil, "its `CAPABILITIES`: "+strings.Join(capabilities, ", ")+" (default decide; none for a person)")
	flags.StringSliceVar(&e.Audiences, "audience", nil, "an `AUDIENCE` of the access tokens that it may present")
	flags.StringSliceVar(&e.Permissions, "permission", nil, "limit it to this `PATTERN`, such as post.*")
	flags.StringSliceVar(&e.Tenants, "tenant", nil, "limit it to this `TENANT`; with --person, the person's")
	flags.StringVar(&person.ID, "person", "", "make it the own key of the person with this `ID`, who may then approve")
	flags.StringSliceVar(&person.Roles, "role", nil, "a `ROLE` of the person")
	flags.StringSliceVar(&e.Agents, "agent", nil, "an `AGENT` for which the person may create tokens")
	flags.StringVar(&e.Actor, "actor", "", "put the agent with this `ID` in every call that the key makes")
	return cmd
}

// complete checks the flags against each other and fills in what they leave open.
func (e *keyEntry) complete(cmd *cobra.Command, person keyPerson) error {
	// An empty list would be left out of the entry, and so lift the limit that it was meant to set.
	for _, name := range []string{"can", "audience", "permission", "tenant", "person", "agent", "actor"} {
		if flag := cmd.Flag(name); flag.Changed && strings.Trim(flag.Value.String(), "[]") == "" {
			return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
		}
	}
	switch {
	case e.Name == "":
		return errors.New("the name is empty")
	case person.ID == "" && len(person.Roles) > 0:
		return errors.New("--role needs --person; only a person's key has roles")
	case person.ID == "" && len(e.Agents) > 0:
		return errors.New("--agent needs --person; only a person's key can create tokens")
	case person.ID != "" && len(e.Tenants) > 1:
		return errors.New("a person has one --tenant")
	case person.ID != "":
		person.Tenant = strings.Join(e.Tenants, "")
		e.Person, e.Tenants = &person, nil
	case len(e.Can) == 0:
		e.Can = []string{string(identity.Decide)}
	}
	return nil
}
