package faults

import (
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
)

const (
	budgetSize   = 4
	maxStaleness = 3 * time.Second
	// rateWindow is short, so that it rolls many times in a run. It holds budgetSize grants.
	rateWindow = 2 * time.Second
)

// verb is what a call asks for.
type verb string

const (
	list    verb = "list"
	open    verb = "ask"
	approve verb = "approve"
	redeem  verb = "redeem"
	charge  verb = "charge"
	hurry   verb = "hurry"
	revoke  verb = "revoke"
	send    verb = "send"
)

// The answers that the checkers know. Any other is a reason code or an error.
const (
	// lost is a call that failed, and that may have taken effect then or at any later time.
	lost     = "lost"
	done     = "done"
	granted  = "granted"
	pending  = "approval_required"
	used     = "approval_used"
	exceeded = "limit_exceeded"
	revoked  = "revoked"
	// settled is the refusal of a verdict on an approval that is no longer pending.
	settled = "settled"
)

// call is one request and its answer.
type call struct {
	verb verb
	// key is an approval's token, a subject or a message's id.
	key, requestID string
	replica        int
	// began and ended count from the start of the history.
	began, ended time.Duration

	answer         string
	decision, task string
	// remaining is what a granted charge left of its budget.
	remaining int
}

// history is all that a run saw.
type history struct {
	calls []call
	// replicated says that Redis can fail over. A refusal may then rest on a write that was never confirmed and is
	// later lost, or on an old master's view, so only what was confirmed has to be linearizable.
	replicated bool

	// The rest is read once the faults are over.
	chain []*pdpv1.AuditRecord
	// revocations holds the subjects that each replica lists as revoked.
	revocations []map[string]bool
	// tasks holds each task's state, and delivered how often the upstream got each message.
	tasks     map[string]string
	delivered map[string]int
}
