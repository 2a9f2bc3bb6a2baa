package app

import (
	"context"
	"crypto/hmac"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/agentpdp/agentpdp/internal/config"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/store/embedded"
	"github.com/agentpdp/agentpdp/internal/store/redis"
)

func openStore(ctx context.Context, c *config.Config, log *slog.Logger, wall func() time.Time) (store.Store, error) {
	if c.Redis != nil {
		return redis.Open(ctx, *c.Redis, log)
	}
	if err := os.MkdirAll(c.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("create data_dir: %w", err)
	}
	return embedded.OpenAt(storeFile(c), wall)
}

func storeFile(c *config.Config) string { return filepath.Join(c.DataDir, "pdp.db") }

// fingerprintKey names the record that says which secret the latest replica to start writes under. The next must be
// able to read that.
const fingerprintKey = "secret-fingerprint"

type fingerprint struct {
	Sum []byte `json:"sum"`

	version store.Version
}

// openSecrets reads the secret, or makes one for a new embedded store, and ties the store to it. Under another secret a
// replica could read no approval, and would not find the ones that it must not open twice.
func openSecrets(ctx context.Context, c *config.Config, s store.Store) (*secret.Ring, error) {
	stored, err := readFingerprint(ctx, s)
	if err != nil {
		return nil, err
	}
	current, err := secret.ReadFile(c.SecretFile)
	if errors.Is(err, fs.ErrNotExist) {
		switch {
		case stored != nil:
			err = fmt.Errorf("%w; the store was written under a secret, so restore that file", err)
		case c.Redis != nil:
			err = fmt.Errorf("%w; make one with `openssl rand -hex 32` and give every replica the same", err)
		default:
			current, err = secret.CreateFile(c.SecretFile)
		}
	}
	if err != nil {
		return nil, err
	}
	old := make([]secret.Secret, len(c.OldSecretFiles))
	for i, file := range c.OldSecretFiles {
		if old[i], err = secret.ReadFile(file); err != nil {
			return nil, fmt.Errorf("old_secret_files: %w", err)
		}
	}
	ring := secret.NewRing(current, old...)
	sums := ring.Hasher("fingerprint").Sums(nil)
	for stored == nil || !hmac.Equal(stored.Sum, sums[0]) {
		if stored != nil && !slices.ContainsFunc(sums, func(sum []byte) bool { return hmac.Equal(sum, stored.Sum) }) {
			return nil, fmt.Errorf("%s is not the secret that this store was written under; every replica needs the same "+
				"secret_file, and after a rotation the earlier secret in old_secret_files", c.SecretFile)
		}
		if stored, err = storeFingerprint(ctx, s, stored, sums[0]); err != nil {
			return nil, err
		}
	}
	return ring, nil
}

// readFingerprint returns nil for a new store.
func readFingerprint(ctx context.Context, s store.Store) (stored *fingerprint, err error) {
	records, err := s.Get(ctx, store.State, fingerprintKey)
	if err == nil && records[0].Version != 0 {
		stored = &fingerprint{version: records[0].Version}
		err = store.Decode(records[0].Value, stored)
	}
	if err != nil {
		return nil, fmt.Errorf("read the secret's fingerprint: %w", err)
	}
	return stored, nil
}

// storeFingerprint records sum in place of stored unless another replica gets there first, and returns the stored value.
func storeFingerprint(ctx context.Context, s store.Store, stored *fingerprint, sum []byte) (*fingerprint, error) {
	own := &fingerprint{Sum: sum}
	value, err := store.Encode(own)
	if err != nil {
		return nil, err
	}
	unchanged := store.Check{Key: fingerprintKey}
	if stored != nil {
		unchanged.Version = stored.version
	}
	_, err = s.Commit(ctx, store.State, store.Tx{
		Checks: []store.Check{unchanged}, Puts: []store.Put{{Key: fingerprintKey, Value: value}},
	})
	if errors.Is(err, store.ErrConflict) {
		return readFingerprint(ctx, s)
	}
	if err != nil {
		return nil, fmt.Errorf("record the secret's fingerprint: %w", err)
	}
	return own, nil
}
