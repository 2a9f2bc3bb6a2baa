package audit

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/encoding/protowire"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit/chain"
	"github.com/agentpdp/agentpdp/internal/store"
)

// tallyLog holds, for each span that is still in the store, the counts of its decisions.
const tallyLog = "tallies"

// Tally counts like decisions in one minute. Dry runs and retries are left out.
type Tally struct {
	Minute        time.Time
	Tenant, Actor string
	Outcome       pdpv1.Outcome
	// Reason and Rule are those of a denial's first reason.
	Reason pdpv1.ReasonCode
	Rule   string
	Count  uint64
}

// tallyKey has hashes in place of texts, so that counting a record copies nothing.
type tallyKey struct {
	minute              int64
	tenant, actor, rule uint64
	outcome             pdpv1.Outcome
	reason              pdpv1.ReasonCode
}

func count(counts map[tallyKey]*Tally, o *chain.Outline) {
	if o.Kind != pdpv1.AuditKind_AUDIT_KIND_DECISION || o.DryRun || o.Retry {
		return
	}
	var actor []byte
	if len(o.Agents) > 0 {
		actor = o.Agents[0]
	}
	key := tallyKey{o.Time.Unix() / 60, xxhash.Sum64(o.Tenant), xxhash.Sum64(actor), xxhash.Sum64(o.Rule), o.Outcome, o.Reason}
	tally := counts[key]
	for ; tally != nil && tally.Tenant != string(o.Tenant); tally = counts[key] {
		key.tenant++ // No tenant's count may go to another, even by a chosen collision.
	}
	if tally == nil {
		tally = &Tally{time.Unix(key.minute*60, 0).UTC(), string(o.Tenant), string(actor), o.Outcome, o.Reason, string(o.Rule), 0}
		counts[key] = tally
	}
	tally.Count++
}

// encodeTallies returns the format, the latest time so far, and then the tallies, compressed.
func encodeTallies(counts map[tallyKey]*Tally, latestSoFar time.Time) []byte {
	var plain []byte
	for _, t := range counts {
		for _, n := range [...]uint64{uint64(t.Minute.Unix() / 60), uint64(t.Outcome), uint64(t.Reason), t.Count} {
			plain = protowire.AppendVarint(plain, n)
		}
		for _, text := range [...]string{t.Tenant, t.Actor, t.Rule} {
			plain = protowire.AppendString(plain, text)
		}
	}
	return append(binary.BigEndian.AppendUint64([]byte{spanFormat}, uint64(latestSoFar.Unix())), chain.Compress(plain)...)
}

func decodeTallies(stored []byte, use func(Tally)) (latestSoFar time.Time, err error) {
	const header = 9
	if len(stored) < header || stored[0] != spanFormat {
		return time.Time{}, store.ErrFormat
	}
	plain, err := chain.Decompress(stored[header:], nil)
	all := string(plain)
	number := func() uint64 {
		value, n := protowire.ConsumeVarint(plain)
		if n < 0 {
			n, err = len(plain), store.ErrFormat
		}
		plain = plain[n:]
		return value
	}
	text := func() string {
		size := min(number(), uint64(len(plain)))
		start := len(all) - len(plain)
		plain = plain[size:]
		return all[start : start+int(size)]
	}
	for len(plain) > 0 && err == nil {
		t := Tally{Minute: time.Unix(int64(number())*60, 0).UTC()}
		t.Outcome, t.Reason, t.Count = pdpv1.Outcome(number()), pdpv1.ReasonCode(number()), number()
		t.Tenant, t.Actor, t.Rule = text(), text(), text()
		use(t)
	}
	return time.Unix(int64(binary.BigEndian.Uint64(stored[1:])), 0), err
}

// Tallies gives the counts of the decisions from a minute on, in no order, as far as the store has them. Like ones can
// come more than once. Unless tenants is nil, they are of those tenants.
func (t *Trail) Tallies(ctx context.Context, since time.Time, tenants []string, use func(Tally)) error {
	h, err := t.freshHead(ctx)
	if err != nil {
		return err
	}
	since = since.Truncate(time.Minute)
	wanted := func(tally Tally) {
		if !tally.Minute.Before(since) && (tenants == nil || slices.Contains(tenants, tally.Tenant)) {
			use(tally)
		}
	}
	open := map[tallyKey]*Tally{}
	if err := t.outlines(ctx, h.Indexed+1, h.Block, func(_ *chain.Block, _ int, _ []byte, o *chain.Outline) error {
		count(open, o)
		return nil
	}); err != nil {
		return err
	}
	for _, tally := range open {
		wanted(*tally)
	}
	const batch = 64
	for last := h.Spans; last > h.Archived; last -= min(last, batch) {
		size := min(last-h.Archived, batch)
		entries, err := t.config.Store.Entries(ctx, Space, tallyLog, last-size+1, int(size))
		if err != nil {
			return fmt.Errorf("read the audit tallies: %w", err)
		}
		for _, entry := range slices.Backward(entries) {
			if latest, err := decodeTallies(entry.Value, wanted); err != nil {
				return fmt.Errorf("read the audit tallies: %w", err)
			} else if latest.Before(since) {
				return nil
			}
		}
	}
	return nil
}
