package embedded

import (
	"bytes"
	"context"
	"time"

	"github.com/agentpdp/agentpdp/internal/sleep"
)

const (
	sweepEvery = time.Minute
	// sweepChunk is how many keys one transaction looks at, so that a sweep never holds up commits for long.
	sweepChunk = 1000
)

// sweepLoop reclaims the space of expired records and counters. No answer depends on it.
func (s *Store) sweepLoop(ctx context.Context) {
	for sleep.For(ctx, sweepEvery) == nil {
		// What a failed sweep leaves is taken by the next, and commits report a failing disk.
		_ = s.sweep(ctx, recordBucket)
		_ = s.sweep(ctx, counterBucket)
	}
}

func (s *Store) sweep(ctx context.Context, bucket string) error {
	for from := []byte{}; from != nil; {
		var expired [][]byte
		if err := s.read(ctx, func(v view) { expired, from = v.findExpired(bucket, from) }); err != nil {
			return err
		}
		if len(expired) == 0 {
			continue
		}
		if err := s.submit(ctx, &write{apply: func(v view) error { return v.deleteExpired(bucket, expired) }}); err != nil {
			return err
		}
	}
	return nil
}

// findExpired looks at one chunk, and returns where the next starts, or nil at the end.
func (v view) findExpired(bucket string, from []byte) (expired [][]byte, next []byte) {
	cursor := v.bucket(bucket).Cursor()
	key, stored := cursor.Seek(from)
	for seen := 0; key != nil && seen < sweepChunk; seen++ {
		if v.expired(stored) {
			expired = append(expired, bytes.Clone(key))
		}
		key, stored = cursor.Next()
	}
	return expired, bytes.Clone(key)
}

// deleteExpired spares a key that was written again since it was found.
func (v view) deleteExpired(bucket string, keys [][]byte) error {
	for _, key := range keys {
		if v.live(bucket, key) != nil {
			continue
		}
		if err := v.bucket(bucket).Delete(key); err != nil {
			return err
		}
	}
	return nil
}
