package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit/chain"
	"github.com/agentpdp/agentpdp/internal/visible"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

func newAuditVerify(now func() time.Time) *cobra.Command {
	var keys, checkpoints []string
	var after string
	var json bool
	cmd := &cobra.Command{
		Use:   "verify FILE... --key FILE",
		Short: "Check exports, as one chain, with no server",
		Args:  arguments(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, paths []string) error {
			trust, err := readTrust(keys, checkpoints, after)
			if err != nil {
				return err
			}
			files := &exportFiles{paths: paths, bar: newProgress(cmd.ErrOrStderr(), "Verifying", now)}
			found, err := files.verify(trust)
			files.bar.clear()
			if err != nil {
				return err
			}
			if json {
				found.Warnings = append([]string{}, found.Warnings...)
				return printValue(cmd.OutOrStdout(), found)
			}
			for _, warning := range found.Warnings {
				fmt.Fprintln(cmd.OutOrStdout(), "Warning:", visible.Line(warning)+".")
			}
			return printVerified(cmd.OutOrStdout(), found, trust)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&keys, "key", nil, "a `FILE` of public keys, from \"pdp audit key\"")
	flags.StringArrayVar(&checkpoints, "checkpoint", nil, "a `FILE` from \"pdp audit checkpoint\", which the chain must reach")
	flags.Var(&nonEmptyFlag{singleUseFlag{value: &after}}, "after", "the checkpoint `FILE` that the first export was made after")
	flags.BoolVar(&json, "json", false, "print JSON")
	_ = cmd.MarkFlagRequired("key") // It fails only for an unknown flag.
	return cmd
}

func printVerified(w io.Writer, found *chain.Report, trust chain.Trust) error {
	var vouched uint64
	for _, c := range trust.Checkpoints {
		vouched = max(vouched, c.GetBlock())
	}
	tail := "Without --checkpoint, blocks cut from the end would not show."
	if len(trust.Checkpoints) > 0 {
		tail = fmt.Sprintf("The checkpoint shows that nothing up to block %d has been cut.", vouched)
	}
	_, err := fmt.Fprintf(w, "Verified %s in %s, ending at block %d.\n%s\n",
		count(int(found.Records), "record"), count(int(found.Blocks), "block"), found.LastBlock, tail)
	return err
}

// readText reads a small file that a shell may have written in UTF-16, or with a byte-order mark.
func readText(path string) ([]byte, error) {
	src, err := yamldoc.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if src, err = yamldoc.Decode(src); err != nil {
		return nil, fmt.Errorf("%s is not a text file", path)
	}
	return src, nil
}

// readCheckpoint returns nil for no path.
func readCheckpoint(path string) (*pdpv1.AuditCheckpoint, error) {
	if path == "" {
		return nil, nil //nolint:nilnil // A message's getters take nil.
	}
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	c := &pdpv1.AuditCheckpoint{}
	if protojson.Unmarshal(text, c) != nil || c.GetSignature() == "" {
		return nil, fmt.Errorf("%s is not a checkpoint; `pdp audit checkpoint` prints one", path)
	}
	return c, nil
}

func readTrust(keys, checkpoints []string, after string) (trust chain.Trust, err error) {
	trust.Keys = chain.Keys{}
	for _, path := range keys {
		text, err := readText(path)
		if err != nil {
			return trust, err
		}
		more, err := chain.ParseKeys(text)
		if err != nil {
			return trust, fmt.Errorf("%s: %w", path, err)
		}
		maps.Copy(trust.Keys, more)
	}
	for _, path := range checkpoints {
		c, err := readCheckpoint(path)
		if err != nil {
			return trust, err
		} else if c == nil {
			return trust, errors.New("--checkpoint is empty; name a file, or leave the flag out")
		}
		trust.Checkpoints = append(trust.Checkpoints, c)
	}
	trust.After, err = readCheckpoint(after)
	return trust, err
}
