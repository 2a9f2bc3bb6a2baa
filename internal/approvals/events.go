package approvals

import (
	"context"
	"fmt"
	"time"

	"github.com/agentpdp/agentpdp/internal/store"
)

// EventLog names the log of changes, and the topic on which they are announced.
const EventLog = "approval-events"

// Change is what happened to an approval.
type Change string

// The changes.
const (
	ChangeRequested Change = "requested"
	// ChangeSigned means that one person approved, and more are needed.
	ChangeSigned    Change = "signed"
	ChangeApproved  Change = "approved"
	ChangeRejected  Change = "rejected"
	ChangeUsed      Change = "used"
	ChangeCancelled Change = "cancelled"
	ChangeExpired   Change = "expired"
)

// Event is one change, with the approval as the change left it.
type Event struct {
	Seq    uint64    `json:"-"`
	Change Change    `json:"change"`
	Time   time.Time `json:"time"`
	Record *Record   `json:"approval"`
}

// Events returns up to limit events, in order, starting after the given sequence number.
func (s *Service) Events(ctx context.Context, after uint64, limit int) ([]Event, error) {
	entries, err := s.Store.Entries(ctx, store.State, EventLog, after+1, limit)
	events := make([]Event, len(entries))
	for i := 0; err == nil && i < len(events); i++ {
		err = store.Decode(entries[i].Value, &events[i])
		events[i].Seq = entries[i].Seq
	}
	if err != nil {
		return nil, fmt.Errorf("read approval events: %w", err)
	}
	return events, nil
}
