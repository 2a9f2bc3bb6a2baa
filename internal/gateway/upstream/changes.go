package upstream

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/agentpdp/agentpdp/internal/store"
)

// Change is a difference in what an upstream offers, whether or not the skill is pinned or published.
type Change struct {
	// Skill is `<upstream>_<id>`, cut short and with secrets masked.
	Skill string
	// Before and After are pins. Before is empty for a new skill, and After for one that is gone.
	Before, After string
}

// recordChanges reports how pins differ from those last seen. partial says that the upstream may have more. If the store
// fails, the next refresh tries again.
func (p *Pool) recordChanges(ctx context.Context, m *member, pins map[string]string, partial bool) {
	if p.options.Record == nil || m.recorded != nil && maps.Equal(pins, m.recorded) {
		return
	}
	before, after, err := p.swapPins(ctx, m, pins, partial)
	if errors.Is(err, store.ErrConflict) {
		before, after, err = p.swapPins(ctx, m, pins, partial)
	}
	if err != nil {
		p.options.Log.WarnContext(ctx, "an upstream's offer could not be compared with the last one", "upstream", m.config.Name, "error", err)
		return
	}
	m.recorded = pins
	ids := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		if before[id] != after[id] {
			p.options.Record(Change{Skill: m.config.Name + "_" + id, Before: before[id], After: after[id]})
		}
	}
}

// swapPins stores an upstream's pins, and returns those that they replace. Of replicas that see the same change, only one
// is given a difference.
func (p *Pool) swapPins(ctx context.Context, m *member, pins map[string]string, partial bool) (before, after map[string]string, err error) {
	key, stored := store.Name("pins", m.config.Name), store.Record{}
	if p.options.Store != nil {
		found, err := p.options.Store.Get(ctx, grantSpace, key)
		if err != nil {
			return nil, nil, err
		}
		stored = found[0]
	}
	switch {
	case stored.Version != 0:
		if err := store.Decode(stored.Value, &before); err != nil {
			return nil, nil, err
		}
	case m.recorded != nil:
		before = sanitizePinIDs(m.recorded)
	default:
		// The first offer that is ever seen can differ only from what the configuration has pinned.
		first := maps.Clone(pins)
		for id, mapping := range m.config.Skills {
			if mapping.Pin != "" {
				first[id] = mapping.Pin
			}
		}
		before = sanitizePinIDs(first)
	}
	after = sanitizePinIDs(pins)
	for id, pin := range before {
		if partial && after[id] == "" && len(after) < 2*maxSkills {
			after[id] = pin
		}
	}
	if p.options.Store == nil || stored.Version != 0 && maps.Equal(before, after) {
		return before, after, nil
	}
	value, err := store.Encode(after)
	if err != nil {
		return nil, nil, err
	}
	// A commit that was cancelled could still be applied, and would then have no audit record. The store bounds the wait.
	_, err = p.options.Store.Commit(context.WithoutCancel(ctx), grantSpace, store.Tx{
		Checks: []store.Check{{Key: key, Version: stored.Version}}, Puts: []store.Put{{Key: key, Value: value}},
	})
	return before, after, err
}

// sanitizePinIDs returns pins with each id shortened and its secrets masked.
func sanitizePinIDs(pins map[string]string) map[string]string {
	fit := make(map[string]string, len(pins))
	for _, id := range slices.Sorted(maps.Keys(pins)) {
		fit[excerpt(id)] = pins[id]
	}
	return fit
}
