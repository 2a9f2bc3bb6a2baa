package telemetry

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/store"
)

// A request ends at either bound, which keeps it under the 4 MiB that collectors take by default.
const (
	batchRecords = 1000
	batchBytes   = 1 << 20
)

// SendAudit sends the chain as logs until ctx ends, whenever no other replica is doing so. Each record is delivered at
// least once. It returns at once if logs have no endpoint.
func (t *Telemetry) SendAudit(ctx context.Context, trail *audit.Trail, shared store.Store) {
	if t.logs == nil {
		return
	}
	s := &sender{Telemetry: t, lease: &lease{store: shared, holder: rand.Text()}, pause: backoff.NewExponentialBackOff()}
	s.pause.InitialInterval, s.pause.MaxInterval = 100*time.Millisecond, 5*time.Second
	s.pause.Reset()
	s.logger = sdklog.NewLoggerProvider(sdklog.WithResource(t.resource), sdklog.WithProcessor(&s.batch)).Logger(scope)
	for report := t.reporter("logs"); ; {
		err := s.lease.while(ctx, func(ctx context.Context, cursor string) error {
			// With neither a cursor nor a time, the stream would start at the chain's end.
			req := &pdpv1.StreamAuditRequest{Follow: true, Cursor: cursor, Query: &pdpv1.QueryAuditRequest{Since: new(timestamppb.Timestamp)}}
			return trail.Stream(ctx, req, nil, func(message *pdpv1.StreamAuditResponse) error { return s.send(ctx, message) })
		})
		wait := time.Second
		if !errors.Is(err, errNotHeld) && ctx.Err() == nil {
			report(ctx, err)
			wait = s.pause.NextBackOff()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

type sender struct {
	*Telemetry
	lease  *lease
	pause  *backoff.ExponentialBackOff
	logger log.Logger
	batch  batch
}

// send delivers a message's records, and then moves the cursor past them.
func (s *sender) send(ctx context.Context, message *pdpv1.StreamAuditResponse) error {
	records := message.GetRecords()
	if len(records) == 0 {
		return nil
	}
	for len(records) > 0 {
		s.batch.records = nil
		for size := 0; len(records) > 0 && len(s.batch.records) < batchRecords && size < batchBytes; records = records[1:] {
			entry, err := logRecord(records[0])
			if err != nil {
				return fmt.Errorf("a record in block %d: %w", records[0].GetBlock(), err)
			}
			s.batch.traceID, _ = trace.TraceIDFromHex(records[0].GetTraceId()) // Zero stands for none.
			s.logger.Emit(context.WithoutCancel(ctx), entry)
			size += len(entry.Body().AsString())
		}
		if err := s.export(ctx); err != nil {
			return err
		}
	}
	s.pause.Reset()
	return s.lease.advance(ctx, message.GetCursor())
}

// partialSuccess is how the exporters' error for one shows outside their packages.
type partialSuccess interface {
	error
	ErrorType() string
}

func (s *sender) export(ctx context.Context) error {
	err := s.logs.Export(ctx, s.batch.records)
	if partial, ok := errors.AsType[partialSuccess](err); ok && partial.ErrorType() == "rejected" {
		// OTLP forbids sending these again, and they would hold up all that follow.
		s.exportFailures.Add(ctx, 1, labels("signal", "logs"))
		s.config.Log.ErrorContext(ctx, "the collector took a batch of audit records, but objected to some", "error", err)
		return nil
	}
	if err == nil {
		s.logsSent.Add(ctx, int64(len(s.batch.records)))
	}
	return err
}

func logRecord(r *pdpv1.AuditRecord) (entry log.Record, err error) {
	body, jsonErr := protojson.Marshal(r)
	encoded, protoErr := proto.MarshalOptions{Deterministic: true}.Marshal(r)
	id := sha256.Sum256(encoded)
	entry.SetEventName("pdp.audit." + strings.ToLower(strings.TrimPrefix(r.GetKind().String(), "AUDIT_KIND_")))
	entry.SetTimestamp(r.GetTime().AsTime())
	entry.SetSeverity(log.SeverityInfo)
	entry.SetBody(attribute.StringValue(string(body)))
	entry.AddAttributes(attribute.String("log.record.uid", hex.EncodeToString(id[:16])), attribute.Int64("pdp.audit.block", int64(r.GetBlock())))
	if r.GetKind() == pdpv1.AuditKind_AUDIT_KIND_DECISION {
		entry.AddAttributes(describeVerdict(r.GetDecisionId(), r)...)
	}
	return entry, errors.Join(jsonErr, protoErr)
}

// batch is a processor that only gathers. The SDK's own drop records, and do not say which were delivered.
type batch struct {
	records []sdklog.Record
	// traceID is that of the next record.
	traceID trace.TraceID
}

func (b *batch) OnEmit(_ context.Context, record *sdklog.Record) error {
	record.SetTraceID(b.traceID)
	b.records = append(b.records, record.Clone())
	return nil
}

func (*batch) Enabled(context.Context, sdklog.EnabledParameters) bool { return true }
func (*batch) Shutdown(context.Context) error                         { return nil }
func (*batch) ForceFlush(context.Context) error                       { return nil }
