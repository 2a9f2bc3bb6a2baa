package journal

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/agentpdp/agentpdp/internal/durable"
)

// A file is named for its run, the number of its first record and its format, and holds frames. A frame is the CRC-32C
// of the rest of its header (4 bytes), the size of its records (4), the number of the first (8), how many there are (4),
// their CRC-32C (4), and the records. Numbers are big-endian. Without a sum of its own, a damaged size would pass for a
// torn end.
const (
	frameHeader = 24
	format      = "1"
)

var (
	fileName   = regexp.MustCompile(`^([0-9a-f]{32})-([0-9a-f]{16})\.journal(\d+)$`)
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// segment is one file.
type segment struct {
	run   RunID
	first uint64
	file  *os.File

	// size counts whole frames alone, and next is the number after that of their last record.
	size    int64
	next    uint64
	written time.Time
	dirty   bool
	// shipped is how far the chain has it.
	shipped position
	// read is how far the latest Read went.
	read position
}

// position is the start of a frame.
type position struct {
	offset int64
	number uint64
}

func newSegment(run RunID, first uint64, file *os.File) *segment {
	return &segment{run: run, first: first, next: first, file: file, shipped: position{0, first}, read: position{0, first}}
}

func createSegment(dir string, run RunID, first uint64) (*segment, error) {
	// A file of this name can be left only from a try that wrote nothing whole.
	file, err := os.OpenFile(filepath.Join(dir, fmt.Sprintf("%s-%016x.journal%s", run, first, format)), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	if err := durable.SyncDir(dir); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return newSegment(run, first, file), nil
}

func (s *segment) append(frame []byte, first uint64, count int) error {
	binary.BigEndian.PutUint32(frame[4:], uint32(len(frame)-frameHeader))
	binary.BigEndian.PutUint64(frame[8:], first)
	binary.BigEndian.PutUint32(frame[16:], uint32(count))
	binary.BigEndian.PutUint32(frame[20:], crc32.Checksum(frame[frameHeader:], castagnoli))
	binary.BigEndian.PutUint32(frame, crc32.Checksum(frame[4:frameHeader], castagnoli))
	if _, err := s.file.WriteAt(frame, s.size); err != nil {
		_ = s.file.Truncate(s.size) // What this leaves is a torn end.
		return err
	}
	if count == 0 {
		// A file that is kept must hold a record, or the next one would get its name.
		return cmp.Or(s.file.Truncate(s.size), s.sync())
	}
	s.size, s.next, s.dirty = s.size+int64(len(frame)), first+uint64(count), true
	return nil
}

// sync also notices a file that was deleted, which would take what is written to it with it.
func (s *segment) sync() error {
	if err := s.file.Sync(); err != nil {
		return err
	}
	_, err := os.Stat(s.file.Name())
	return err
}

var (
	errTorn    = errors.New("the file ends within a frame")
	errDamaged = errors.New("a frame is damaged")
)

// reader goes over a segment's frames.
type reader struct {
	position
	end  int64
	from *bufio.Reader
}

func (s *segment) reader(at position, end int64) *reader {
	size := min(max(end-at.offset, frameHeader), 64<<10)
	return &reader{position: at, end: end, from: bufio.NewReaderSize(io.NewSectionReader(s.file, at.offset, end-at.offset), int(size))}
}

// next appends the next frame's records to dst.
func (r *reader) next(dst []byte) ([]byte, error) {
	if r.end-r.offset < frameHeader {
		return dst, errTorn
	}
	header, err := r.from.Peek(frameHeader)
	if err != nil {
		return dst, err
	}
	sum, size := binary.BigEndian.Uint32(header[20:]), int64(binary.BigEndian.Uint32(header[4:]))
	first, count := binary.BigEndian.Uint64(header[8:]), binary.BigEndian.Uint32(header[16:])
	if [frameHeader]byte(header) == [frameHeader]byte{} {
		return dst, errTorn // A loss of power can leave the end of a file as zeros.
	}
	if crc32.Checksum(header[4:], castagnoli) != binary.BigEndian.Uint32(header) || first != r.number {
		return dst, errDamaged
	}
	end := r.offset + frameHeader + size
	if end > r.end {
		return dst, errTorn
	}
	_, _ = r.from.Discard(frameHeader) // It has been peeked at.
	grown := slices.Grow(dst, int(size))[:len(dst)+int(size)]
	if _, err := io.ReadFull(r.from, grown[len(dst):]); err != nil {
		return dst, err
	}
	if crc32.Checksum(grown[len(dst):], castagnoli) != sum {
		return dst, errDamaged
	}
	r.position = position{end, first + uint64(count)}
	return grown, nil
}

// recover opens the files of earlier runs.
func (j *Journal) recover() error {
	entries, err := os.ReadDir(j.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		match := fileName.FindStringSubmatch(entry.Name())
		if match == nil {
			continue
		}
		path := filepath.Join(j.dir, entry.Name())
		if match[3] != format {
			return fmt.Errorf("%s was written by a newer version of pdp, and has been left as it is", path)
		}
		run, _ := hex.DecodeString(match[1])            // The pattern matches only hex.
		first, _ := strconv.ParseUint(match[2], 16, 64) // Likewise.
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		s := newSegment(RunID(run), first, file)
		j.segments = append(j.segments, s)
		if err := s.measure(); errors.Is(err, errDamaged) {
			j.Damaged = append(j.Damaged, fmt.Sprintf("%s is damaged from record %d on", entry.Name(), s.next))
			_ = os.Link(path, path+".damaged") // It keeps the rest for an expert, and may be there from the last start.
		} else if err != nil {
			return err
		}
		j.backlog.Add(s.size)
	}
	return nil
}

// measure finds the end of the last whole frame.
func (s *segment) measure() error {
	info, err := s.file.Stat()
	if err != nil {
		return err
	}
	r := s.reader(s.read, info.Size())
	for scratch := []byte(nil); err == nil; {
		scratch, err = r.next(scratch[:0])
	}
	s.size, s.next, s.written = r.offset, r.number, info.ModTime()
	if errors.Is(err, errTorn) {
		return nil
	}
	return err
}
