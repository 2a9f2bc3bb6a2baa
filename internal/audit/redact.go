package audit

import (
	"hash/maphash"
	"regexp"
	"slices"
	"unsafe"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/inspect"
	"github.com/agentpdp/agentpdp/internal/protofield"
)

const (
	redactedField = 45
	// shortestSecret is the length below which a text cannot be told from a word.
	shortestSecret = 8
)

// standIn matches what the trail itself writes for a value. Under a key such as "password" it would be taken for one.
var standIn = regexp.MustCompile(`^(masked:[0-9a-f]{24}|` + regexp.QuoteMeta(Present) + `)$`)

// layout says where the texts are in an encoded message, by field number. Reading the encoding reaches every text of a
// record, those of fields yet to be added included. With a walk by reflection in its place, a decision in a batch
// takes about 80% more instructions.
type layout []struct {
	name string
	// key says that the text is a map's key.
	text, key bool
	inner     *layout
	// salt tells the field's hashes from those of another with the same bytes.
	salt uint64
}

// recordLayout leaves out what only the server or its operator writes. Replay needs a policy's text as it was.
func recordLayout() *layout {
	known := map[protoreflect.FullName]*layout{}
	l := layoutOf(new(pdpv1.AuditRecord).ProtoReflect().Descriptor(), known)
	for i, f := range *l {
		if slices.Contains([]string{"time", "decision_id", "rule", "policy_revision", "trace_id", "event", "policy", "findings"}, f.name) {
			(*l)[i].text, (*l)[i].inner = false, nil
		}
	}
	return l
}

func layoutOf(message protoreflect.MessageDescriptor, known map[protoreflect.FullName]*layout) *layout {
	if l := known[message.FullName()]; l != nil {
		return l
	}
	l := new(layout)
	known[message.FullName()] = l
	for i := range message.Fields().Len() {
		f := message.Fields().Get(i)
		*l = append(*l, make(layout, max(int(f.Number())+1-len(*l), 0))...)
		entry := &(*l)[f.Number()]
		entry.key, entry.salt = message.IsMapEntry() && f.Number() == 1, xxhash.Sum64String(string(f.FullName()))
		if entry.name, entry.text = string(f.Name()), f.Kind() == protoreflect.StringKind; f.Message() != nil {
			entry.inner = layoutOf(f.Message(), known)
		}
	}
	return l
}

// cleared has the hashes of some fields that held no secret. Most recur from one record to the next: the agent, the scopes,
// a reason, a tenant. Without this cache, a decision in a batch takes about 10% more instructions.
type cleared struct {
	hashes [1024]uint64
	seed   maphash.Seed
}

// redact returns an encoded message without its secrets or, having allocated nothing, nil if it has none. key is the
// one that the message stands under in a map, such as "password". changed, unless nil, gets the names of the fields that
// held a secret.
func (l layout) redact(encoded []byte, key string, known *cleared, changed *[]string) (out []byte) {
	copied := 0
	for rest := encoded; len(rest) > 0; {
		start := len(encoded) - len(rest)
		number, _, value, after := protofield.Cut(rest)
		if rest = after; int(number) >= len(l) {
			continue
		}
		// The text is not kept past this call, and its bytes do not change during it.
		f, text, under := &l[number], unsafe.String(unsafe.SliceData(value), len(value)), key
		if f.key {
			key, under = text, ""
		}
		if len(value) < shortestSecret || f.inner == nil && !f.text {
			continue
		}
		// Under a key, the same bytes can be a secret or not.
		slot, hash := new(uint64), uint64(1)
		if under == "" {
			hash = maphash.Bytes(known.seed, value) + f.salt
			slot = &known.hashes[hash%uint64(len(known.hashes))]
		}
		if *slot == hash {
			continue
		}
		var clean []byte
		if f.inner != nil {
			clean = f.inner.redact(value, under, known, nil)
		} else if redacted := inspect.RedactUnder(under, text); redacted != text && !standIn.MatchString(text) {
			clean = []byte(redacted)
		}
		if clean == nil {
			*slot = hash
			continue
		}
		out = protowire.AppendBytes(protowire.AppendTag(append(out, encoded[copied:start]...), number, protowire.BytesType), clean)
		if copied = len(encoded) - len(rest); changed != nil {
			*changed = append(*changed, f.name)
		}
	}
	if out == nil {
		return nil
	}
	return append(out, encoded[copied:]...)
}

// redact takes the secrets out of the record that starts at mark.
func (b *Batch) redact(mark int) {
	var changed []string
	clean := b.trail.layout.redact(b.encoded[mark:], "", &b.cleared, &changed)
	if clean == nil {
		return
	}
	b.encoded = append(b.encoded[:mark], clean...)
	for _, name := range slices.Compact(changed) {
		b.encoded = protowire.AppendString(protowire.AppendTag(b.encoded, redactedField, protowire.BytesType), name)
	}
}
