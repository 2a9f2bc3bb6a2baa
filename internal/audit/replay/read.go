package replay

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit/chain"
)

const batchSize = 256

// reader decodes the records that a replay needs, and sends them on in order.
type reader struct {
	Options
	out    chan<- []*pdpv1.AuditRecord
	buffer []byte
}

func (r *reader) readAll(blocks iter.Seq2[*chain.Block, error]) error {
	var last uint64
	for b, err := range blocks {
		switch {
		case err != nil:
			return err
		case last != 0 && b.Number != last+1:
			return fmt.Errorf("block %d comes after block %d; give each part of the chain once, in order", b.Number, last)
		}
		if err := r.read(b); err != nil {
			return &chain.Fault{Block: b.Number, Cause: err}
		}
		last = b.Number
	}
	return nil
}

func (r *reader) read(b *chain.Block) (err error) {
	if sha256.Sum256(b.Body) != b.BodyHash {
		return errors.New("its records have been changed")
	}
	if r.buffer, err = b.Records(r.buffer); err != nil {
		return err
	}
	var o chain.Outline
	var batch []*pdpv1.AuditRecord
	run := hex.EncodeToString(b.Run[:])
	for _, encoded := range chain.Split(r.buffer) {
		if err := o.Read(encoded); err != nil {
			return err
		}
		if !r.needs(&o) {
			continue
		}
		record := &pdpv1.AuditRecord{Run: run}
		if err := record.UnmarshalVT(encoded); err != nil {
			return err
		}
		batch = append(batch, record)
		if len(batch) == batchSize {
			r.out <- batch
			batch = nil
		}
	}
	r.out <- batch
	return nil
}

func (r *reader) needs(o *chain.Outline) bool {
	if o.Kind == pdpv1.AuditKind_AUDIT_KIND_DECISION {
		return !o.Time.Before(r.Since) && (r.Until.IsZero() || o.Time.Before(r.Until))
	}
	return o.Kind == pdpv1.AuditKind_AUDIT_KIND_POLICY || o.Kind == pdpv1.AuditKind_AUDIT_KIND_APPROVAL
}
