package cli

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/offline"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/policytest"
	"github.com/agentpdp/agentpdp/internal/visible"
)

func newTest(now func() time.Time) *cobra.Command {
	var junit string
	var verbose bool
	cmd := &cobra.Command{
		Use:   "test PATH",
		Short: "Run a policy's tests",
		Long: "Run the *_test.yaml files in a policy folder, or beside a policy file, with no server. The exit code is 1\n" +
			"if a test fails or there is none.",
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			p, cases, err := loadTests(args[0])
			if err != nil {
				return err
			}
			results := policytest.Run(cases, func(req *pdpv1.DecideRequest, at time.Time) (*pdpv1.Decision, error) {
				return offline.Decide(p, req, at)
			}, now())

			out := cmd.OutOrStdout()
			failed, err := printResults(out, results, verbose)
			if err != nil {
				return err
			}
			printCoverage(out, p, policytest.Covered(results))
			fmt.Fprintf(out, "%d passed, %d failed\n", len(results)-failed, failed)
			if junit != "" {
				if err := writeJUnit(junit, results); err != nil {
					return err
				}
			}
			if failed > 0 {
				return exitFailure
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&junit, "junit", "", "also write the results to `FILE` as JUnit XML")
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "name the tests that pass too")
	return cmd
}

func loadTests(path string) (*policy.Policy, []policytest.Case, error) {
	p, err := loadPolicy(path)
	if err != nil {
		return nil, nil, err
	}
	files, err := policy.TestFiles(path)
	if err != nil {
		return nil, nil, err
	}
	if len(files) == 0 {
		return nil, nil, fmt.Errorf("%s has no tests; put them beside the policy in a file named like policy_test.yaml", path)
	}
	cases, err := policytest.Load(files...)
	return p, cases, err
}

// printResults explains each failure, and returns how many there are.
func printResults(w io.Writer, results []policytest.Result, verbose bool) (failed int, err error) {
	for _, result := range results {
		if len(result.Failures) == 0 {
			if verbose {
				fmt.Fprintln(w, "ok:", visible.Line(result.Name))
			}
			continue
		}
		failed++
		fmt.Fprintln(w, visible.Line(result.Pos.String()+": FAIL: "+result.Name))
		for _, failure := range result.Failures {
			fmt.Fprintln(w, " ", visible.Line(failure))
		}
		if result.Decision != nil {
			fmt.Fprintln(w)
			if err := printDecision(w, result.Decision); err != nil {
				return failed, err
			}
		}
		fmt.Fprintln(w)
	}
	return failed, nil
}

func printCoverage(w io.Writer, p *policy.Policy, covered map[string]bool) {
	for _, rule := range p.Rules {
		if !covered[rule.ID] {
			fmt.Fprintln(w, visible.Line(fmt.Sprintf("%s: no passing test covers the rule %q", rule.Pos, rule.ID)))
		}
	}
	fmt.Fprintf(w, "%d of %s covered\n", len(covered), count(len(p.Rules), "rule"))
}

func writeJUnit(path string, results []policytest.Result) error {
	var report bytes.Buffer
	if err := policytest.WriteJUnit(&report, results); err != nil {
		return err
	}
	return os.WriteFile(path, report.Bytes(), 0o666)
}
