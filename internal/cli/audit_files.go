package cli

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"os"

	"github.com/agentpdp/agentpdp/internal/audit/chain"
)

// exportFiles reads several exports as one chain, and knows its place in them.
type exportFiles struct {
	paths []string
	bar   *progress

	// path and offset are those of the block in hand.
	path        string
	offset      int
	first, last *chain.Block
}

func (f *exportFiles) verify(trust chain.Trust) (*chain.Report, error) {
	found, err := chain.Verify(f.blocks, trust)
	if fault, ok := errors.AsType[*chain.Fault](err); ok && fault.Block == 1 && f.first != nil && f.first.Number > 1 {
		err = fmt.Errorf("%w; if this export was made with --after, give the earlier files first, or the same --after", err)
	}
	return found, f.placed(err)
}

// placed adds the place in the files to an error of their reader.
func (f *exportFiles) placed(err error) error {
	if unread, ok := errors.AsType[*os.PathError](err); ok {
		return unread
	} else if err == nil || f.path == "" {
		return err
	}
	return fmt.Errorf("%s, at byte %d: %w", f.path, f.offset, err)
}

// blocks yields those of each file. An increment can start before the file ahead of it ends: the blocks that they share
// are yielded once, if they are the same byte for byte.
func (f *exportFiles) blocks(yield func(*chain.Block, error) bool) {
	var done, total uint64
	for _, path := range f.paths {
		if info, err := os.Stat(path); err == nil {
			total += uint64(info.Size())
		}
	}
	seen := overlap{}
	for i, path := range f.paths {
		f.path, f.offset = path, 0
		leading := i > 0
		for b, err := range readExportFile(path) {
			if f.offset == 0 && !errors.Is(err, chain.ErrFormat) {
				f.offset = len(chain.Magic)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			if f.first == nil {
				f.first = b
			}
			leading = leading && seen.repeats(b, f.last)
			if !leading {
				if !yield(b, nil) {
					return
				}
				seen.add(b)
			}
			f.last, f.offset, done = b, f.offset+4+len(b.Bytes), done+uint64(len(b.Bytes))
			f.bar.show(done, total)
		}
		f.last = nil
	}
}

// overlap holds the hashes of the latest blocks, by number.
type overlap map[uint64]chain.Hash

const mostOverlap = 100_000

func (o overlap) add(b *chain.Block) {
	o[b.Number] = sha256.Sum256(b.Bytes)
	delete(o, b.Number-mostOverlap)
}

// repeats reports whether a block has been seen, and follows the one before it in its file.
func (o overlap) repeats(b, before *chain.Block) bool {
	return o[b.Number] == sha256.Sum256(b.Bytes) && (before == nil || b.Number == before.Number+1)
}

func readExportFile(path string) iter.Seq2[*chain.Block, error] {
	return func(yield func(*chain.Block, error) bool) {
		file, err := os.Open(path)
		if err != nil {
			yield(nil, err)
			return
		}
		defer file.Close()
		chain.ReadExport(file)(yield)
	}
}
