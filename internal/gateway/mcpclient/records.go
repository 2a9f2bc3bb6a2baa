package mcpclient

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
)

// Space holds the records of sessions.
const Space store.Space = "mcp"

// rememberedFor is how long after a session has gone its caller is still told of that.
const rememberedFor = 24 * time.Hour

// record is what replicas share of a session. It holds nothing of any call.
type record struct {
	// ID is the server's name for an HTTP session. It is empty for a process, which no other replica can use.
	ID      string `json:"id,omitempty"`
	Version string `json:"version"`
	// Used is when the session was last known to be in use.
	Used time.Time `json:"used"`

	// stored is zero if there is no record.
	stored store.Version
}

// records keeps one Server's records, encrypted, since a session's id can be all that a server asks for.
type records struct {
	store store.Store
	box   secret.Box
	// upstream changes with the server's address, so that an id is never sent to another server.
	upstream string
}

func newRecords(config Config) records {
	r := records{store: config.Store, upstream: store.Name(config.Name, config.URL)}
	if config.Secrets != nil {
		r.box = config.Secrets.Box("mcp sessions")
	}
	return r
}

// name is a record's key, and the topic that announces it.
func (r records) name(key sessionKey) string {
	digest := sha256.Sum256([]byte(store.Name("session", r.upstream, key.caller, key.scope)))
	return store.Name("session", hex.EncodeToString(digest[:]))
}

// read returns a session's record. One that no secret opens has no id, and so counts as lost.
func (r records) read(ctx context.Context, key sessionKey) (found record, err error) {
	name := r.name(key)
	stored, err := r.store.Get(ctx, Space, name)
	if err != nil {
		return found, fmt.Errorf("read a session: %w", err)
	}
	found.stored = stored[0].Version
	if found.stored == 0 {
		return found, nil
	}
	plain, err := r.box.Open(name, stored[0].Value)
	if err != nil {
		found.Used = time.Now()
		return found, nil //nolint:nilerr // See above.
	}
	return found, store.Decode(plain, &found)
}

// write stores a record, or gives store.ErrConflict if the stored one has changed since it was read.
func (r records) write(ctx context.Context, key sessionKey, next record, idleTimeout time.Duration) error {
	plain, err := store.Encode(next)
	if err != nil {
		return err
	}
	name := r.name(key)
	tx := store.Tx{
		Checks: []store.Check{{Key: name, Version: next.stored}},
		Puts:   []store.Put{{Key: name, Value: r.box.Seal(name, plain), TTL: idleTimeout + rememberedFor}},
	}
	if next.stored == 0 {
		tx.Notify = []string{name}
	}
	if _, err := r.store.Commit(ctx, Space, tx); err != nil {
		return fmt.Errorf("store a session: %w", err)
	}
	return nil
}

// remove deletes a record, or gives store.ErrConflict if it has changed since it was read.
func (r records) remove(ctx context.Context, key sessionKey, old record) error {
	name := r.name(key)
	if _, err := r.store.Commit(ctx, Space, store.Tx{Checks: []store.Check{{Key: name, Version: old.stored}}, Deletes: []string{name}}); err != nil {
		return fmt.Errorf("delete a session: %w", err)
	}
	return nil
}
