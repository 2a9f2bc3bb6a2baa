package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/durable"
	"github.com/agentpdp/agentpdp/internal/store"
)

// restoredKey names the record of the store's latest restore.
const restoredKey = "restored"

// mark is a store's progress. A replica writes one to data_dir as it stops, so that it can detect an older store at start.
type mark struct {
	// Block is the audit chain's length.
	Block uint64 `json:"block,omitzero"`
	// Restored is the time of the latest restore, which makes a shorter chain acceptable.
	Restored time.Time `json:"restored,omitzero"`
}

func (a *App) markFile() string { return filepath.Join(a.started.DataDir, "reached") }

func (a *App) leaveMark(m mark) {
	value, err := store.Encode(m)
	if err == nil {
		err = durable.Replace(a.markFile(), func(w io.Writer) error {
			_, err := w.Write(value)
			return err
		})
	}
	if err != nil {
		a.log.Warn("the next start will not notice a store that has gone back in time", "error", err)
	}
}

// refuseRollback returns the store's progress, or an error if the store is a snapshot that has not been through Restore.
func (a *App) refuseRollback(ctx context.Context) (found mark, err error) {
	records, err := a.store.Get(ctx, store.State, restoredKey)
	if err == nil && records[0].Version != 0 {
		err = store.Decode(records[0].Value, &found)
	}
	if err == nil {
		found.Block, err = audit.Length(ctx, a.store)
	}
	if err != nil {
		return found, fmt.Errorf("read how far the store has come: %w", err)
	}
	var left mark
	value, err := os.ReadFile(a.markFile())
	if err == nil {
		err = store.Decode(value, &left)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return found, fmt.Errorf("read %s: %w", a.markFile(), err)
	}
	older := found.Restored.Before(left.Restored) || found.Restored.Equal(left.Restored) && found.Block < left.Block
	// An empty store has no approval to bring back.
	if trial := a.started.Redis != nil && a.started.Redis.AllowDataLoss; older && found.Block > 0 && !trial {
		return found, fmt.Errorf("the store is older than this replica left it, so approvals that were spent could be spent again; "+
			"stop every replica and run `pdp restore --in-place`, or if this data_dir last served another store, delete %s", a.markFile())
	}
	return found, nil
}
