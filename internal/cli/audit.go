package cli

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/visible"
)

func newAudit(now func() time.Time) *cobra.Command {
	return newGroup("audit", "Search, export and verify the audit trail",
		newAuditQuery(now), newAuditExport(now), newAuditCheckpoint(), newAuditKey(), newAuditArchive(now), newAuditVerify(now))
}

// onServer returns a command that takes no arguments and does its work with a client.
func onServer(server *remote, use, short string, do func(*cobra.Command, *pdp.Client) error) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, Args: arguments(0, 0),
		RunE: server.run(func(cmd *cobra.Command, client *pdp.Client, _ []string) error { return do(cmd, client) }),
	}
	server.addFlags(cmd.Flags())
	return cmd
}

func newAuditCheckpoint() *cobra.Command {
	return onServer(&remote{}, "checkpoint", "Print the server's signed word of where the chain ends now",
		func(cmd *cobra.Command, client *pdp.Client) error {
			res, err := ask(cmd.Context(), client.Audit.GetAuditCheckpoint, &pdpv1.GetAuditCheckpointRequest{})
			if err != nil {
				return err
			}
			return printJSON(cmd.OutOrStdout(), res.GetCheckpoint())
		})
}

func newAuditKey() *cobra.Command {
	server := &remote{}
	return onServer(server, "key", "Print the public keys that sign the chain", func(cmd *cobra.Command, client *pdp.Client) error {
		res, err := ask(cmd.Context(), client.Audit.GetAuditKeys, &pdpv1.GetAuditKeysRequest{})
		if err != nil {
			return err
		}
		if server.json {
			return printJSON(cmd.OutOrStdout(), res)
		}
		_, err = io.WriteString(cmd.OutOrStdout(), visible.Text(res.GetPem()))
		return err
	})
}

func newAuditArchive(now func() time.Time) *cobra.Command {
	server := &remote{}
	var before *timestamppb.Timestamp
	cmd := onServer(server, "archive --before TIME", "Move old blocks from the store to files in the server's archive folder",
		func(cmd *cobra.Command, client *pdp.Client) error {
			for moved, more := false, true; more; moved = true {
				// Writing a file can take longer than a usual call may.
				res, err := client.Audit.ArchiveAudit(cmd.Context(), &pdpv1.ArchiveAuditRequest{Before: before})
				switch out := cmd.OutOrStdout(); {
				case err != nil:
				case server.json:
					err = printJSON(out, res)
				case res.GetFile() != "":
					_, err = fmt.Fprintf(out, "Moved %s to %s (%s).\n", count(int(res.GetBlocks()), "block"), visible.Line(res.GetFile()), sizeText(int64(res.GetBytes())))
				case !moved:
					_, err = fmt.Fprintln(out, "Nothing to move: blocks move in batches, once every record in the batch is that old.")
				}
				if err != nil {
					return err
				}
				more = res.GetMore()
			}
			return nil
		})
	cmd.Flags().Var(&timeFlag{&before, now}, "before", "move what is older than this `TIME`"+momentForms)
	_ = cmd.MarkFlagRequired("before") // It fails only for an unknown flag.
	return cmd
}

// receiver is the client's end of a stream.
type receiver[T any] interface {
	Receive() (T, error)
	Close() error
}

// drain hands on each message of a stream, and closes it.
func drain[T any](stream receiver[T], use func(T) error) error {
	defer stream.Close()
	for {
		message, err := stream.Receive()
		if err == nil {
			err = use(message)
		} else if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}
