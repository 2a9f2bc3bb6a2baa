package cli

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/agentpdp/agentpdp/internal/config"
	"github.com/agentpdp/agentpdp/internal/inspect"
	"github.com/agentpdp/agentpdp/internal/inspector"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/visible"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

type inspectFlags struct {
	config, pipeline, file string
	data, json             bool
}

func newInspect() *cobra.Command {
	var flags inspectFlags
	cmd := &cobra.Command{
		Use:   "inspect [TEXT]",
		Short: "Show what a pipeline would do to a text",
		Long: "Run an inspection pipeline on a text, a file or standard input, with no server, and show what each step finds\n" +
			"and what would be passed on. The exit code is 3 if that is nothing.",
		Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return flags.run(cmd, args) },
	}
	cmd.Flags().StringVar(&flags.config, "config", "", "the configuration that has the pipeline; without it, the built-in default")
	cmd.Flags().StringVar(&flags.pipeline, "pipeline", inspect.DefaultName, "the pipeline's name")
	cmd.Flags().StringVar(&flags.file, "file", "", "inspect this file")
	cmd.Flags().BoolVar(&flags.data, "data", false, "read the input as JSON, and inspect it as a data part")
	cmd.Flags().BoolVar(&flags.json, "json", false, "print what the Inspect RPC would answer")
	return cmd
}

func (f *inspectFlags) run(cmd *cobra.Command, args []string) error {
	pipeline, err := f.compile()
	if err != nil {
		return err
	}
	content, err := f.read(cmd, args)
	if err != nil {
		return err
	}
	var value any
	var report inspect.Report
	var steps []inspect.StepTrace
	switch text, isText := inspect.FileText(content); {
	case !isText && !f.data:
		_, report = pipeline.File(cmd.Context(), content)
		steps = []inspect.StepTrace{{Detector: inspect.Files, Action: report.Findings[0].Action, Report: report}}
	case f.data && json.Unmarshal([]byte(strings.TrimPrefix(text, "\ufeff")), &value) != nil:
		return errors.New("the input is not JSON; leave out --data to inspect it as text")
	case f.data:
		value, report, steps = pipeline.Trace(cmd.Context(), value)
	default:
		value, report, steps = pipeline.Trace(cmd.Context(), strings.ToValidUTF8(text, string(utf8.RuneError)))
	}
	if err = f.print(cmd.OutOrStdout(), value, report, steps); err == nil && report.Blocked {
		return exitDenied
	}
	return err
}

func (f *inspectFlags) compile() (*inspect.Pipeline, error) {
	all := map[string]inspect.Settings{inspect.DefaultName: inspect.Default()}
	if f.config != "" {
		c, err := config.Load(f.config)
		if err != nil {
			return nil, err
		}
		all = c.Pipelines
	}
	settings, known := all[f.pipeline]
	if !known && f.config == "" {
		return nil, errors.New("only the default pipeline is built in; name the configuration with --config")
	} else if !known {
		return nil, fmt.Errorf("%s has no pipeline %q%s", f.config, f.pipeline, yamldoc.Suggest(f.pipeline, slices.Sorted(maps.Keys(all))))
	}
	var key secret.Secret
	rand.Read(key[:])
	return inspect.Compile(settings, inspect.Options{Secrets: secret.NewRing(key)})
}

func (f *inspectFlags) read(cmd *cobra.Command, args []string) ([]byte, error) {
	switch {
	case len(args) == 1 && f.file != "":
		return nil, errors.New("give a text or --file, not both")
	case len(args) == 1:
		return []byte(args[0]), nil
	case f.file != "" && f.file != "-":
		return yamldoc.ReadFile(f.file)
	}
	content, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), yamldoc.MaxBytes+1))
	if len(content) > yamldoc.MaxBytes {
		return nil, fmt.Errorf("the input is larger than %d MiB", yamldoc.MaxBytes>>20)
	}
	return content, err
}

// print leaves out the value between steps, which can hold what a later one removes.
func (f *inspectFlags) print(w io.Writer, value any, report inspect.Report, steps []inspect.StepTrace) error {
	if f.json {
		res, err := inspector.Response(value, report)
		if err != nil {
			return err
		}
		return printJSON(w, res)
	}
	t := newTable(w)
	t.row("STEP", "DETECTOR", "ACTION", "FOUND", "COUNT", "PLACE")
	for i, step := range steps {
		if len(step.Findings) == 0 {
			t.row(strconv.Itoa(i+1), string(step.Detector), string(step.Action), "nothing", "0")
		}
		for _, found := range step.Findings {
			if !f.data {
				found.Place = ""
			}
			t.row(strconv.Itoa(i+1), string(step.Detector), string(found.Action), found.Kind, strconv.Itoa(found.Count), found.Place)
		}
	}
	if err := t.flush(); err != nil {
		return err
	}
	switch text, isText := value.(string); {
	case report.Err != nil:
		fmt.Fprintln(w, "\nBlocked, because a detector failed:", visible.Line(report.Err.Error()))
	case report.Blocked:
		fmt.Fprintln(w, "\nBlocked: nothing is passed on.")
	case f.data:
		fmt.Fprintln(w, "\nPassed on:")
		return printValue(w, value)
	case isText:
		fmt.Fprintln(w, "\nPassed on:\n"+visible.Text(strings.TrimSuffix(text, "\n")))
	default:
		fmt.Fprintln(w, "\nPassed on as it is: it is not text.")
	}
	return nil
}
