package chain

import (
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/protofield"
)

// Decode returns one of the block's records whole.
func (b *Block) Decode(encoded []byte) (*pdpv1.AuditRecord, error) {
	record := &pdpv1.AuditRecord{}
	if err := record.UnmarshalVT(encoded); err != nil {
		return nil, fmt.Errorf("%w: %w", errRecord, err)
	}
	record.Block, record.Run = b.Number, hex.EncodeToString(b.Run[:])
	return record, nil
}

// Outline is the fields by which a record is found and counted. Reading it allocates nothing: its texts are parts of the
// encoded record. If the indexer decodes whole records instead, a decision in a batch takes about 20% more instructions.
type Outline struct {
	Kind                                  pdpv1.AuditKind
	Time                                  time.Time
	Decision, Tenant, Subject, Permission []byte
	Approval, Task                        []byte
	// Agents starts with the actor.
	Agents  [][]byte
	Outcome pdpv1.Outcome
	// Reason and Rule are those of the first reason.
	Reason        pdpv1.ReasonCode
	Rule          []byte
	DryRun, Retry bool
	// Tenanted says that the record is about a subject, and so belongs to Tenant even if that is empty.
	Tenanted bool
}

var errRecord = errors.New("a record is not valid protobuf")

// Read fills the outline from an encoded AuditRecord, whose fields are in the order of their numbers.
func (o *Outline) Read(encoded []byte) error {
	*o = Outline{Agents: o.Agents[:0]}
	for len(encoded) > 0 {
		number, _, content, rest := protofield.Cut(encoded)
		switch encoded = rest; number {
		case 0:
			return errRecord
		case 1:
			o.Kind = pdpv1.AuditKind(protofield.Varint(content))
		case 2:
			seconds, nanos := pair(content)
			o.Time = time.Unix(int64(protofield.Varint(seconds)), int64(protofield.Varint(nanos)))
		case 3:
			o.Decision = content
		case 4:
			o.Subject, o.Tenant = pair(content)
			o.Tenanted = true
		case 5:
			o.addAgent(content)
		case 6:
			o.addChain(content)
		case 7:
			o.Permission = content
		case 8:
			o.Outcome = pdpv1.Outcome(protofield.Varint(content))
		case 9:
			if code, rule := pair(content); o.Reason == 0 {
				o.Reason, o.Rule = pdpv1.ReasonCode(protofield.Varint(code)), rule
			}
		case 10:
			o.Approval = content
		case 11:
			o.Task = content
		case 12:
			o.DryRun = protofield.Varint(content) != 0
		case 13:
			o.Retry = protofield.Varint(content) != 0
		default:
			return nil
		}
	}
	return nil
}

func (o *Outline) addAgent(actor []byte) {
	id, _ := pair(actor)
	o.Agents = append(o.Agents, id)
}

func (o *Outline) addChain(delegation []byte) {
	for len(delegation) > 0 {
		number, _, hop, rest := protofield.Cut(delegation)
		if delegation = rest; number == 4 {
			actor, _ := pair(hop)
			o.addAgent(actor)
		}
	}
}

// pair returns the contents of the fields numbered 1 and 2 of an encoded message.
func pair(encoded []byte) (first, second []byte) {
	for len(encoded) > 0 {
		number, _, content, rest := protofield.Cut(encoded)
		if number == 2 {
			return first, content
		} else if number != 1 {
			break
		}
		first, encoded = content, rest
	}
	return first, nil
}
