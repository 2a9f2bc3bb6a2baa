// Package cli owns the pdp command line: one file for each command, and the wording of what they print.
package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentpdp/agentpdp/internal/visible"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// exitCode ends a command that has already said why.
type exitCode int

// Exit code 2 is left to the Go runtime, so that a crash is never read as a decision.
const (
	exitFailure          exitCode = 1
	exitDenied           exitCode = 3
	exitApprovalRequired exitCode = 4
	exitChanged          exitCode = 5
	exitUndetermined     exitCode = 6
)

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// Main runs the command in the process's arguments and returns its exit code.
func Main() int {
	err := newRoot(time.Now).Execute()
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	printError(os.Stderr, err)
	return int(exitFailure)
}

func newRoot(now func() time.Time) *cobra.Command {
	root := &cobra.Command{
		Use:   "pdp",
		Short: "Decide what an AI agent may do for the person it acts for",
		Long: "pdp decides what an AI agent may do for the person it acts for: granted, denied, or approval required.\n" +
			"Start with `pdp demo`, then `pdp init`.",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(
		newApprovals(now),
		newAudit(now),
		newBackup(),
		newBudgets(),
		newCheck(), newBundle(),
		newDecide(now),
		newDemo(now),
		newGateway(),
		newInit(),
		newInspect(),
		newKeygen(),
		newReplay(now),
		newRestore(now),
		newRevoke(),
		newServe(now),
		newTest(now),
		newToken(),
		newVersion(),
	)
	return root
}

// newGroup returns a command that only holds others.
func newGroup(name, short string, commands ...*cobra.Command) *cobra.Command {
	// Without Args and RunE, a misspelt subcommand would print the help and exit 0.
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}

// printError puts each mistake in a file at the start of its own line, where editors look for it.
func printError(w io.Writer, err error) {
	problems, ok := errors.AsType[yamldoc.Problems](err)
	if !ok {
		fmt.Fprintln(w, "pdp:", visible.Text(err.Error()))
		return
	}
	for _, problem := range problems {
		fmt.Fprintln(w, visible.Line(problem.String()))
	}
}

// arguments accepts from least to most arguments, and answers any other number with the command's usage.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}
