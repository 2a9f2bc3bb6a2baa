package store

import (
	"errors"
	"fmt"
	"time"
)

// ErrInvalid means that a call broke a rule of the Store interface. Nothing was changed, and a retry will not help.
var ErrInvalid = errors.New("store: invalid call")

// CallBudget is the deadline that an adapter gives its own work, so that the call returns within Timeout.
const CallBudget = Timeout - 200*time.Millisecond

// Millis returns a TTL in whole milliseconds, rounded up so that a short one does not become "for ever".
func Millis(ttl time.Duration) int64 {
	if ttl%time.Millisecond > 0 {
		return ttl.Milliseconds() + 1
	}
	return ttl.Milliseconds()
}

// ValidateNames checks a space and names within it.
func ValidateNames(space Space, names ...string) error {
	var v validation
	v.names(string(space))
	v.names(names...)
	return v.err
}

// ValidateRanges checks the arguments of Members.
func ValidateRanges(space Space, ranges []Range) error {
	v := validation{ValidateNames(space)}
	for _, r := range ranges {
		v.names(r.Index)
		v.require(r.Limit > 0, "the limit of a range must be positive")
	}
	return v.err
}

// ValidateEntries checks the arguments of Entries.
func ValidateEntries(space Space, log string, limit int) error {
	v := validation{ValidateNames(space, log)}
	v.require(limit > 0, "the limit on entries must be positive")
	return v.err
}

// ValidateTx checks the arguments of Commit.
func ValidateTx(space Space, tx Tx) error {
	v := validation{ValidateNames(space, tx.Notify...)}
	records, counters := map[string]bool{}, map[string]bool{}
	for _, c := range tx.Checks {
		v.names(c.Key)
	}
	for _, c := range tx.Caps {
		v.names(c.Index)
	}
	for _, p := range tx.Puts {
		v.changeOnce(records, p.Key)
		v.require(p.TTL >= 0, "the TTL of a record must not be negative")
	}
	for _, key := range tx.Deletes {
		v.changeOnce(records, key)
	}
	for _, a := range tx.Adds {
		v.changeOnce(counters, a.Key)
		v.require(a.TTL > 0, "the TTL of a counter must be positive")
	}
	for _, sum := range tx.Sums {
		v.names(sum.Keys...)
		v.require(len(sum.Keys) > 0 && len(sum.Keys) <= MaxSummed, "a sum must name 1 to MaxSummed counters")
	}
	for _, m := range tx.Inserts {
		v.names(m.Index, m.Value)
	}
	for _, m := range tx.Removes {
		v.names(m.Index, m.Value)
	}
	for _, a := range tx.Appends {
		v.names(a.Log)
	}
	for _, t := range tx.Trims {
		v.names(t.Log)
	}
	return v.err
}

// validation keeps the first broken rule. Its errors quote no name, as one may be derived from a credential.
type validation struct{ err error }

func (v *validation) require(ok bool, rule string) {
	if !ok && v.err == nil {
		v.err = fmt.Errorf("%w: %s", ErrInvalid, rule)
	}
}

func (v *validation) names(names ...string) {
	for _, name := range names {
		if name == "" || len(name) > MaxName {
			v.require(false, fmt.Sprintf("a name must have 1 to %d bytes, not %d", MaxName, len(name)))
			return
		}
	}
}

func (v *validation) changeOnce(changed map[string]bool, key string) {
	v.names(key)
	v.require(!changed[key], "a commit may change a record or a counter only once")
	changed[key] = true
}
