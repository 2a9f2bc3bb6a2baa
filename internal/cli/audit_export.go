package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit/chain"
	"github.com/agentpdp/agentpdp/internal/audit/report"
	"github.com/agentpdp/agentpdp/internal/durable"
	"github.com/agentpdp/agentpdp/internal/visible"
)

// export is what `pdp audit export` was asked for.
type export struct {
	path, format, after string
	force               bool
	query               *pdpv1.QueryAuditRequest
}

func newAuditExport(now func() time.Time) *cobra.Command {
	server, e := &remote{}, &export{query: &pdpv1.QueryAuditRequest{}}
	cmd := onServer(server, "export --out FILE", "Write the chain to a file that can be verified, or records as JSON Lines or CSV",
		func(cmd *cobra.Command, client *pdp.Client) error {
			if err := e.check(); err != nil {
				return err
			}
			ctx, stop := untilSignal(cmd.Context()) // Catching Ctrl-C lets the partial file be removed.
			defer stop()
			bar := newProgress(cmd.ErrOrStderr(), "Exporting", now)
			wrote, err := e.run(ctx, client, bar)
			bar.clear()
			switch {
			case err != nil && ctx.Err() != nil:
				return errors.New("interrupted; nothing was written")
			case err != nil:
				return err
			case server.json:
				return printValue(cmd.OutOrStdout(), wrote)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s to %s.\n", count(int(wrote.Records), "record"), visible.Line(e.path))
			return err
		})
	flags := cmd.Flags()
	flags.Var(&nonEmptyFlag{singleUseFlag{value: &e.path}}, "out", "the `FILE` to write, whole or not at all")
	flags.BoolVar(&e.force, "force", false, "replace the file if it exists")
	flags.StringVar(&e.format, "format", "chain", "`FORMAT`: chain, which can be verified, or jsonl or csv, which take filters")
	flags.Var(&nonEmptyFlag{singleUseFlag{value: &e.after}}, "after", "only the blocks after the checkpoint in this `FILE`")
	addFilterFlags(flags, e.query, now)
	_ = cmd.MarkFlagRequired("out") // It fails only for an unknown flag.
	return cmd
}

func (e *export) check() error {
	switch info, err := os.Lstat(e.path); {
	case e.format != "chain" && e.format != "jsonl" && e.format != "csv":
		return errors.New("--format must be chain, jsonl or csv")
	case e.format == "chain" && proto.Size(e.query) > 0:
		return errors.New("a chain with records left out could not be verified; filters need --format jsonl or csv")
	case e.format != "chain" && e.after != "":
		return errors.New("--after is for the chain; with jsonl or csv, use --since")
	case e.path == "-" || err == nil && !info.Mode().IsRegular():
		return errors.New("--out must name an ordinary file")
	case err == nil && !e.force:
		return e.taken()
	}
	return checkPeriod(e.query)
}

func (e *export) taken() error {
	return fmt.Errorf("%s already exists, so nothing was written; name another file, or add --force", e.path)
}

// exported is what a file was given. LastBlock is set for a chain.
type exported struct {
	Records   uint64 `json:"records"`
	LastBlock uint64 `json:"lastBlock,omitempty"`
}

func (e *export) run(ctx context.Context, client *pdp.Client, bar *progress) (wrote exported, err error) {
	write := func(w io.Writer) error {
		out := report.NewJSONLines(w)
		if e.format == "csv" {
			out = report.NewCSV(w)
		}
		return streamRecords(ctx, client, &pdpv1.StreamAuditRequest{Query: e.query}, out, func(records int) error {
			wrote.Records += uint64(records)
			bar.show(wrote.Records, 0)
			return nil
		})
	}
	if e.format == "chain" {
		after, err := readCheckpoint(e.after)
		if err != nil {
			return wrote, err
		}
		write = func(w io.Writer) (err error) {
			wrote, err = writeChain(w, serverBlocks(ctx, client, after.GetBlock(), bar), after)
			return err
		}
	}
	publish := durable.Create
	if e.force {
		publish = durable.Replace
	}
	if err = publish(e.path, write); errors.Is(err, fs.ErrExist) {
		err = e.taken()
	}
	return wrote, err
}

func writeChain(w io.Writer, blocks iter.Seq2[*chain.Block, error], after *pdpv1.AuditCheckpoint) (exported, error) {
	wrote := exported{LastBlock: after.GetBlock()}
	if _, err := io.WriteString(w, chain.Magic); err != nil {
		return wrote, err
	}
	var buffer []byte
	for b, err := range blocks {
		if err != nil {
			return wrote, err
		}
		if after != nil && b.Number == after.GetBlock()+1 && fmt.Sprintf("%x", b.Previous) != after.GetHash() {
			return wrote, errors.New("the server's chain does not follow from that checkpoint: it is another chain, or has been rewritten")
		}
		buffer = chain.AppendBlock(buffer[:0], b)
		if _, err := w.Write(buffer); err != nil {
			return wrote, err
		}
		wrote = exported{wrote.Records + uint64(b.Count), b.Number}
	}
	return wrote, nil
}

// serverBlocks yields the server's chain after a block. It ends after an error.
func serverBlocks(ctx context.Context, client *pdp.Client, after uint64, bar *progress) iter.Seq2[*chain.Block, error] {
	return func(yield func(*chain.Block, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := client.Audit.ExportAudit(ctx, &pdpv1.ExportAuditRequest{AfterBlock: after})
		if err != nil {
			yield(nil, err)
			return
		}
		from, to := io.Pipe()
		defer from.Close()
		ended := make(chan error, 1)
		var last atomic.Uint64
		go func() {
			err := drain(stream, func(piece *pdpv1.ExportAuditResponse) error {
				last.Store(piece.GetLastBlock())
				_, err := to.Write(piece.GetData())
				return err
			})
			ended <- err
			_ = to.Close() // A pipe always closes.
		}()
		reached := after
		for b, failure := range chain.ReadExport(from) {
			if err = failure; err != nil {
				break
			}
			reached = b.Number
			bar.show(reached-after, last.Load()-after)
			if !yield(b, nil) {
				return
			}
		}
		select {
		case failure := <-ended:
			err = cmp.Or(failure, err) // A stream that fails also leaves a block unfinished.
		default:
		}
		if err == nil && reached != last.Load() {
			err = fmt.Errorf("the server's chain ends at block %d, and block %d was expected", min(reached, last.Load()), max(reached, last.Load()))
		}
		if err != nil {
			yield(nil, err)
		}
	}
}
