package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/agentpdp/agentpdp/internal/identity"
)

const initReport = `Wrote %s and %s.

The keys, shown only now:

  AGENT_KEY=%s
  APPROVER_KEY=%s

The first asks for decisions and may name any subject. The second is that of dana, an editor. With it
you approve, read the audit trail, and create gateway tokens for the agent named assistant.

Next:

  pdp test %s
  pdp serve --config %s
`

func newInit() *cobra.Command {
	var listen string
	cmd := &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a working configuration and policy, and print its keys",
		Long:  "Write pdp.yaml, policy/ with tests, and .gitignore in DIR (default: here). Nothing is ever overwritten.",
		Args:  arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := "."
			if len(args) > 0 {
				dir = args[0]
			}
			s, err := newStarter(string(identity.Audit))
			if err != nil {
				return err
			}
			if err := s.write(dir, listen); err != nil {
				return err
			}
			config, policyDir := shellQuote(filepath.Join(dir, configFile)), shellQuote(filepath.Join(dir, "policy"))
			fmt.Fprintf(cmd.OutOrStdout(), initReport, config, policyDir, s.agentKey, s.approverKey, policyDir, config)

			ignore := filepath.Join(dir, ".gitignore")
			if err := createFile(ignore, "/.pdp/\n"); !errors.Is(err, fs.ErrExist) {
				return err
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "\n%s was left as it is. Add /.pdp/ to it: that folder will hold a secret.\n", ignore)
			return nil
		},
	}
	cmd.Flags().StringVar(&listen, "listen", defaultListen, "the `ADDRESS` to put in the configuration")
	return cmd
}
