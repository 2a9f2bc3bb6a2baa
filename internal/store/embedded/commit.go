package embedded

import (
	"bytes"
	"context"
	"slices"

	"github.com/agentpdp/agentpdp/internal/store"
)

// Commit implements store.Store.
func (s *Store) Commit(ctx context.Context, space store.Space, tx store.Tx) (store.Result, error) {
	if err := store.ValidateTx(space, tx); err != nil {
		return store.Result{}, err
	}
	var counters []int64
	err := s.submit(ctx, &write{
		judge: func(v view) (err error) {
			counters, err = v.judge(space, tx)
			return err
		},
		apply:  func(v view) error { return v.apply(space, tx, counters) },
		notify: slices.Clone(tx.Notify),
	})
	if err != nil {
		return store.Result{}, err
	}
	return store.Result{Counters: counters}, nil
}

// judge tests the conditions of tx, and returns the values that its counters would get. It changes nothing.
func (v view) judge(space store.Space, tx store.Tx) ([]int64, error) {
	for _, c := range tx.Checks {
		if v.record(name(space, c.Key)).Version != c.Version {
			return nil, store.ErrConflict
		}
	}
	appended := map[string]uint64{}
	for _, a := range tx.Appends {
		appended[a.Log]++
		if a.At != 0 && a.At != v.extent(name(space, a.Log)).Last+appended[a.Log] {
			return nil, store.ErrConflict
		}
	}
	for _, c := range tx.Caps {
		if len(v.members(space, store.Range{Index: c.Index, After: c.After, Limit: c.Max})) >= c.Max {
			return nil, store.ErrFull
		}
	}
	return v.judgeCounters(space, tx)
}

func (v view) judgeCounters(space store.Space, tx store.Tx) ([]int64, error) {
	size := len(tx.Adds)
	for _, sum := range tx.Sums {
		size += len(sum.Keys)
	}
	if size == 0 {
		return nil, nil
	}
	before, after := make([]int64, 0, size), make([]int64, 0, size)
	added := make(map[string]int, len(tx.Adds))
	over := false
	for i, a := range tx.Adds {
		added[a.Key] = i
		value := v.counter(name(space, a.Key))
		over = over || a.Delta >= 0 && (a.Delta > a.Max || value > a.Max-a.Delta)
		before, after = append(before, value), append(after, max(value+a.Delta, 0))
	}
	for _, sum := range tx.Sums {
		cursor := v.bucket(counterBucket).Cursor()
		for _, key := range sum.Keys {
			if i, ok := added[key]; ok {
				before, after = append(before, before[i]), append(after, after[i])
			} else {
				value := v.counterAt(cursor, name(space, key))
				before, after = append(before, value), append(after, value)
			}
		}
		over = over || store.Total(after[len(after)-len(sum.Keys):]...) > sum.Max
	}
	if over {
		return nil, &store.OverError{Counters: before}
	}
	return after, nil
}

func (v view) apply(space store.Space, tx store.Tx, counters []int64) error {
	for _, p := range tx.Puts {
		if err := v.putRecord(name(space, p.Key), p, counters); err != nil {
			return err
		}
	}
	for _, key := range tx.Deletes {
		if err := v.bucket(recordBucket).Delete(name(space, key)); err != nil {
			return err
		}
	}
	for i, a := range tx.Adds {
		if err := v.putCounter(name(space, a.Key), counters[i], a.TTL); err != nil {
			return err
		}
	}
	if err := v.applyToIndexes(space, tx); err != nil {
		return err
	}
	return v.applyToLogs(space, tx)
}

func (v view) applyToIndexes(space store.Space, tx store.Tx) error {
	for _, key := range memberKeys(space, tx.Removes) {
		if err := v.bucket(memberBucket).Delete(key); err != nil {
			return err
		}
	}
	for _, key := range memberKeys(space, tx.Inserts) {
		if err := v.bucket(memberBucket).Put(key, nil); err != nil {
			return err
		}
	}
	return nil
}

// memberKeys sorts its result: bbolt splits a page only at commit, so inserting out of order takes quadratic time.
func memberKeys(space store.Space, members []store.Member) [][]byte {
	keys := make([][]byte, len(members))
	for i, m := range members {
		keys[i] = append(name(space, m.Index), m.Value...)
	}
	slices.SortFunc(keys, bytes.Compare)
	return keys
}

func (v view) applyToLogs(space store.Space, tx store.Tx) error {
	for _, a := range tx.Appends {
		log := name(space, a.Log)
		extent := v.extent(log)
		extent.Last++
		if err := v.bucket(entryBucket).Put(appendWords(log, extent.Last), bytes.Clone(a.Value)); err != nil {
			return err
		}
		if err := v.putExtent(log, extent); err != nil {
			return err
		}
	}
	for _, t := range tx.Trims {
		log := name(space, t.Log)
		extent := v.extent(log)
		for extent.Trimmed < min(t.Through, extent.Last) {
			extent.Trimmed++
			if err := v.bucket(entryBucket).Delete(appendWords(log, extent.Trimmed)); err != nil {
				return err
			}
		}
		if err := v.putExtent(log, extent); err != nil {
			return err
		}
	}
	return nil
}
