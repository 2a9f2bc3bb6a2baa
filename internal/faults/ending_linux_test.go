package faults

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"connectrpc.com/connect/v2"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/gen/pdp/v1/pdpv1connect"
	"github.com/agentpdp/agentpdp/internal/audit/chain"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// finish stops the callers, tries to spend everything once more, and reads what the fleet holds.
func (w *workload) finish() *history {
	w.stop()
	w.awaitService()
	for i, a := range w.approvals {
		testwait.For(w.t, "a last redemption", func() bool { return w.redeem(i, a, "").answer != lost })
	}
	for i, subject := range w.budgets {
		testwait.For(w.t, "a last charge", func() bool { return w.charge(i, subject, "").answer != lost })
	}
	h := &history{calls: w.calls, replicated: w.replicated()}
	// What has not ended by the deadline is for the checker to report.
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(250 * time.Millisecond) {
		h.tasks = eventually(w, w.readTasks)
		if !slices.ContainsFunc(slices.Collect(maps.Values(h.tasks)), func(state string) bool { return !ended(state) }) {
			break
		}
	}
	h.delivered = w.upstream.messages()
	var ends []*pdpv1.AuditCheckpoint
	for replica := range w.members {
		admin := w.at(replica).admin
		h.revocations = append(h.revocations, eventually(w, func() (map[string]bool, error) { return w.readRevocations(admin.Admin) }))
		// A replica ships its journal before it signs a checkpoint.
		ends = append(ends, eventually(w, func() (*pdpv1.GetAuditCheckpointResponse, error) {
			return admin.Audit.GetAuditCheckpoint(w.t.Context(), new(pdpv1.GetAuditCheckpointRequest))
		}).GetCheckpoint())
	}
	h.chain = w.verify(eventually(w, w.export), ends)
	return h
}

// eventually reads again while the store is unavailable: on a busy machine Redis holds elections of its own accord.
func eventually[T any](w *workload, read func() (T, error)) (value T) {
	w.t.Helper()
	var err error
	testwait.For(w.t, "the store", func() bool {
		value, err = read()
		return err == nil || connect.CodeOf(err) != connect.CodeUnavailable
	})
	check(w.t, err)
	return value
}

func (w *workload) readTasks() (map[string]string, error) {
	client, states := w.at(0).admin.Gateway, map[string]string{}
	for req := (&pdpv1.ListTasksRequest{PageSize: 100}); ; {
		page, err := client.ListTasks(w.t.Context(), req)
		for _, task := range page.GetTasks() {
			states[task.GetId()] = task.GetState()
		}
		if req.PageToken = page.GetNextPageToken(); req.GetPageToken() == "" {
			return states, err
		}
	}
}

func (w *workload) readRevocations(admin pdpv1connect.AdminServiceClient) (map[string]bool, error) {
	subjects := map[string]bool{}
	for req := (&pdpv1.ListRevocationsRequest{PageSize: 1000}); ; {
		page, err := admin.ListRevocations(w.t.Context(), req)
		for _, r := range page.GetRevocations() {
			subjects[r.GetSubject()] = true
		}
		if req.PageToken = page.GetNextPageToken(); req.GetPageToken() == "" {
			return subjects, err
		}
	}
}

func (w *workload) export() (export []byte, _ error) {
	stream, err := w.at(0).admin.Audit.ExportAudit(w.t.Context(), new(pdpv1.ExportAuditRequest))
	for err == nil {
		var piece *pdpv1.ExportAuditResponse
		piece, err = stream.Receive()
		export = append(export, piece.GetData()...)
	}
	if errors.Is(err, io.EOF) {
		return export, nil
	}
	return nil, err
}

// verify checks an export as `pdp audit verify` does, and returns its records.
func (w *workload) verify(export []byte, ends []*pdpv1.AuditCheckpoint) (records []*pdpv1.AuditRecord) {
	pem, err := w.at(0).admin.Audit.GetAuditKeys(w.t.Context(), new(pdpv1.GetAuditKeysRequest))
	check(w.t, err)
	keys, err := chain.ParseKeys([]byte(pem.GetPem()))
	check(w.t, err)
	_, err = chain.Verify(chain.ReadExport(bytes.NewReader(export)), chain.Trust{Keys: keys, Checkpoints: ends})
	check(w.t, err)
	for block, err := range chain.ReadExport(bytes.NewReader(export)) {
		check(w.t, err)
		all, err := block.Records(nil)
		check(w.t, err)
		for _, encoded := range chain.Split(all) {
			record, err := block.Decode(encoded)
			check(w.t, err)
			records = append(records, record)
		}
	}
	return records
}
