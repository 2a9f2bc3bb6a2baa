package audit

import (
	"errors"
	"hash/maphash"
	"path/filepath"
	"strings"
	"sync"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit/journal"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// Batch is records that are written together, all or none. It serves one goroutine, and is written once.
type Batch struct {
	trail   *Trail
	encoded []byte
	count   int
	cleared cleared
	// subject is room for a decision's, without its attributes.
	subject pdpv1.Subject
}

var batches = sync.Pool{New: func() any { return &Batch{cleared: cleared{seed: maphash.MakeSeed()}} }}

// Begin returns an empty batch.
func (t *Trail) Begin() *Batch {
	b, _ := batches.Get().(*Batch)
	b.trail, b.encoded, b.count = t, b.encoded[:0], 0
	return b
}

// Add adds a record, dated now unless it has a time.
func (b *Batch) Add(r *pdpv1.AuditRecord) { b.end(b.start(r)) }

// start adds all of a record but its objects, which can follow until end is called.
func (b *Batch) start(r *pdpv1.AuditRecord) (mark int) {
	if r.GetTime() == nil {
		r.Time = timestamppb.New(b.trail.config.Now())
	}
	b.encoded, mark = openLength(b.encoded)
	// With proto.Marshal in place of the generated encoder, a decision in a batch takes about 15% more instructions.
	b.encoded = append(b.encoded, make([]byte, r.SizeVT())...)
	_, _ = r.MarshalToSizedBufferVT(b.encoded[mark:]) // It has no way to fail.
	return mark
}

func (b *Batch) end(mark int) {
	b.redact(mark)
	b.encoded, b.count = closeLength(b.encoded, mark), b.count+1
}

// Write puts the batch in the journal.
func (b *Batch) Write() error { return b.write(false) }

func (b *Batch) write(force bool) (err error) {
	if b.count > 0 {
		err = unwritable(b.trail.journal.Append(b.encoded, b.count, force))
	}
	if b.trail = nil; cap(b.encoded) <= 1<<20 {
		batches.Put(b)
	}
	return err
}

// Record writes one record.
func (t *Trail) Record(r *pdpv1.AuditRecord) error { return t.record(r, false) }

// Force is Record that a full journal does not stop. It is for the few records without which nobody could stop an agent,
// or make room. They tell of what has happened already, so one that fails is kept, and written when the journal is back.
// The caller must not change r afterwards.
func (t *Trail) Force(r *pdpv1.AuditRecord) error {
	err := t.record(r, true)
	if err != nil {
		select {
		case t.late <- r:
		default:
		}
	}
	return err
}

const maxLate = 1024

func (t *Trail) recordLate() {
	for range len(t.late) {
		if err := t.journal.Err(); err != nil && !errors.Is(err, journal.ErrFull) || t.Force(<-t.late) != nil {
			return
		}
	}
}

func (t *Trail) record(r *pdpv1.AuditRecord, force bool) error {
	b := t.Begin()
	b.Add(r)
	return b.write(force)
}

// RecordPolicy writes a policy's text, in pieces that keep blocks small.
func (t *Trail) RecordPolicy(p *policy.Policy) error {
	const pieceBytes = 256 << 10
	var parts []*pdpv1.PolicyPart
	for i, f := range FilesOf(p) {
		for text := f.GetText(); text != ""; {
			end := min(len(text), pieceBytes)
			for end < len(text) && !utf8.RuneStart(text[end]) {
				end--
			}
			parts = append(parts, &pdpv1.PolicyPart{Index: uint32(len(parts)), File: uint32(i), Name: f.GetName(), Text: text[:end]})
			text = text[end:]
		}
	}
	for _, part := range parts {
		part.Total = uint32(len(parts))
		if err := t.record(&pdpv1.AuditRecord{Kind: pdpv1.AuditKind_AUDIT_KIND_POLICY, PolicyRevision: p.Revision, Policy: part}, true); err != nil {
			return err
		}
	}
	return nil
}

// FilesOf returns a policy's files as text, without the folders that they are in.
func FilesOf(p *policy.Policy) []*pdpv1.PolicyFile {
	files := make([]*pdpv1.PolicyFile, len(p.Files))
	for i, f := range p.Files {
		text, _ := yamldoc.Decode(f.Text) // It loaded.
		files[i] = &pdpv1.PolicyFile{Name: strings.ToValidUTF8(filepath.Base(f.Name), "\uFFFD"), Text: string(text)}
	}
	return files
}
