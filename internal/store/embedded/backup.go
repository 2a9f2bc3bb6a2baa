package embedded

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"

	bolt "go.etcd.io/bbolt"

	"github.com/agentpdp/agentpdp/internal/durable"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/store"
)

// backupMagic starts a backup, and the store's file follows in gzip. A backup cannot be opened as it is, so nobody can
// serve from one and skip the restore that cancels its approvals.
const backupMagic = "agentpdp backup v1\n"

// Backup writes the store as it stood at one instant. Commits go on meanwhile.
func (s *Store) Backup(to io.Writer) error {
	if !s.copying.TryLock() {
		return fault.Overloaded.Errorf("another backup is being taken; try again once it has ended")
	}
	defer s.copying.Unlock()
	// While a transaction reads, a file that must grow holds up commits. So the disk sets the pace, and not the client.
	copied := s.db.Path() + ".copy"
	defer os.Remove(copied)
	if err := s.db.View(func(tx *bolt.Tx) error { return tx.CopyFile(copied, 0o600) }); err != nil {
		return fmt.Errorf("copy the store: %w", err)
	}
	file, err := os.Open(copied)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.WriteString(to, backupMagic); err != nil {
		return err
	}
	packed, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // The level is valid.
	if _, err := io.Copy(packed, file); err != nil {
		return err
	}
	return packed.Close()
}

// Unpack writes the store's file from a backup. It fails for one that is cut short or damaged, though only at its end.
func Unpack(to io.Writer, backup io.Reader) error {
	magic := make([]byte, len(backupMagic))
	if _, err := io.ReadFull(backup, magic); err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	if string(magic) != backupMagic {
		return fmt.Errorf("%w: it is not from `pdp backup`, or is from a newer version of pdp", store.ErrFormat)
	}
	packed, err := gzip.NewReader(backup)
	if err == nil {
		_, err = io.Copy(to, packed)
	}
	if _, ofFile := errors.AsType[*os.PathError](err); err != nil && !ofFile {
		return fmt.Errorf("it is cut short or damaged: %w", err)
	}
	return err
}

// Restore makes the file at path from a backup, and never replaces one. The file gets its name only after prepare has
// succeeded on it, so a restore that is interrupted leaves nothing that could be served from.
func Restore(path string, backup io.Reader, prepare func(store.Store) error) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists, and is never overwritten; stop the server and move it aside", path)
	}
	draft := path + ".restoring"
	defer os.Remove(draft)
	if err := durable.Replace(draft, func(w io.Writer) error { return Unpack(w, backup) }); err != nil {
		return fmt.Errorf("read the backup: %w", err)
	}
	s, err := Open(draft)
	if err != nil {
		return err
	}
	if err := errors.Join(prepare(s), s.Close()); err != nil {
		return err
	}
	return durable.Name(draft, path)
}
