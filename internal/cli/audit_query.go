package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit/report"
	"github.com/agentpdp/agentpdp/internal/sleep"
	"github.com/agentpdp/agentpdp/internal/visible"
)

func newAuditQuery(now func() time.Time) *cobra.Command {
	server, q := &remote{}, &pdpv1.QueryAuditRequest{}
	var pages pager
	var follow bool
	cmd := onServer(server, "query", "List records, newest first, or tell one decision's story", func(cmd *cobra.Command, client *pdp.Client) error {
		if err := checkPeriod(q); err != nil {
			return err
		}
		query := func(ctx context.Context, q *pdpv1.QueryAuditRequest) (*pdpv1.QueryAuditResponse, error) {
			return ask(ctx, client.Audit.QueryAudit, q)
		}
		out, list := cmd.OutOrStdout(), &pdpv1.QueryAuditResponse{}
		switch {
		case follow:
			return followAudit(cmd, client, q, server.json)
		case q.GetDecisionId() != "" && proto.Equal(q, &pdpv1.QueryAuditRequest{DecisionId: q.GetDecisionId()}):
			story, err := report.Gather(cmd.Context(), query, q.GetDecisionId())
			if err != nil {
				return err
			}
			if server.json {
				return printJSON(out, &pdpv1.QueryAuditResponse{Records: story.Records})
			}
			return printStory(out, story)
		}
		fetch := func(size int32, token string) (page, int, error) {
			q.PageSize, q.PageToken = size, token
			res, err := query(cmd.Context(), q)
			return res, len(res.GetRecords()), err
		}
		return pages.print(cmd, server.json, list, fetch, func(w io.Writer) error { return printRecords(w, list.GetRecords()) })
	})
	addFilterFlags(cmd.Flags(), q, now)
	pages.addFlag(cmd.Flags(), "records")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "print records as they arrive, oldest first, from now or from --since")
	cmd.MarkFlagsMutuallyExclusive("follow", "limit")
	cmd.MarkFlagsMutuallyExclusive("follow", "until")
	return cmd
}

var recordHeadings = []string{"TIME", "KIND", "RESULT", "SUBJECT", "AGENT", "PERMISSION", "DECISION", "DETAIL"}

func recordCells(r *pdpv1.AuditRecord) []string {
	cells := []string{
		timeText(r.GetTime()), report.KindName(r.GetKind()), report.Result(r), subjectText(r.GetSubject()), report.Agents(r),
		withRemark(r.GetPermission(), r.GetInstance()), r.GetDecisionId(), report.Summary(r),
	}
	for i, cell := range cells {
		cells[i] = cmp.Or(cell, "-")
	}
	return cells
}

func printRecords(w io.Writer, records []*pdpv1.AuditRecord) error {
	if len(records) == 0 {
		_, err := fmt.Fprintln(w, "No records.")
		return err
	}
	t := newTable(w)
	t.row(recordHeadings...)
	for _, r := range records {
		t.row(recordCells(r)...)
	}
	return t.flush()
}

// ticker prints rows as they come. It cannot see later rows, so its columns start at usual widths.
type ticker struct{ w io.Writer }

func (t ticker) row(cells []string) error {
	var line strings.Builder
	for i, width := range []int{20, 10, 17, 16, 16, 24, 32, 0} {
		fmt.Fprintf(&line, "%-*s  ", width, visible.Line(cells[i]))
	}
	_, err := fmt.Fprintln(t.w, strings.TrimRight(line.String(), " "))
	return err
}

func (t ticker) Write(r *pdpv1.AuditRecord) error { return t.row(recordCells(r)) }
func (ticker) Flush() error                       { return nil }

// followAudit prints records until a signal. Once it has started, it outlasts the server's restarts and misses nothing.
func followAudit(cmd *cobra.Command, client *pdp.Client, q *pdpv1.QueryAuditRequest, json bool) error {
	ctx, stop := untilSignal(cmd.Context())
	defer stop()
	rows, out := ticker{cmd.OutOrStdout()}, report.NewJSONLines(cmd.OutOrStdout())
	if !json {
		out = rows
	}
	req, connected := &pdpv1.StreamAuditRequest{Query: q, Follow: true}, false
	for {
		err := streamRecords(ctx, client, req, out, func(int) error {
			connected = true
			if req.GetCursor() == "" && !json {
				return rows.row(recordHeadings)
			}
			return nil
		})
		failure, ok := errors.AsType[*connect.Error](err)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && (!ok || req.GetCursor() == "" || failure.IsRemote() && failure.Code() != connect.CodeUnavailable):
			return err
		case connected:
			fmt.Fprintln(cmd.ErrOrStderr(), "Lost the server; trying again.")
			connected = false
		}
		_ = sleep.For(ctx, 500*time.Millisecond) // If ctx ends, the next attempt returns at once.
	}
}

// streamRecords writes a stream's records, and keeps the request's cursor at the last. arriving is told of each message.
func streamRecords(ctx context.Context, client *pdp.Client, req *pdpv1.StreamAuditRequest, out report.Writer, arriving func(records int) error) error {
	stream, err := client.Audit.StreamAudit(ctx, proto.CloneOf(req))
	if err != nil {
		return err
	}
	return drain(stream, func(message *pdpv1.StreamAuditResponse) error {
		if err := arriving(len(message.GetRecords())); err != nil {
			return err
		}
		for _, r := range message.GetRecords() {
			if err := out.Write(r); err != nil {
				return err
			}
		}
		req.Cursor = message.GetCursor()
		return out.Flush()
	})
}
