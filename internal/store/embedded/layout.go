package embedded

import (
	"bytes"
	"encoding/binary"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/agentpdp/agentpdp/internal/store"
)

// The buckets of the file. A name is a space and a key, each after its length; numbers are 8 bytes, big-endian; a
// deadline is in Unix milliseconds, zero for none.
const (
	metaBucket    = "pdp"      // formatKey -> fileFormat
	recordBucket  = "records"  // name -> deadline, version, length of tally, tally, value
	counterBucket = "counters" // name -> deadline, value
	memberBucket  = "members"  // name, member -> nothing
	entryBucket   = "entries"  // name, seq -> value
	extentBucket  = "extents"  // name -> trimmed, last

	formatKey = "format"
	wordSize  = 8
)

// name returns a key that is the prefix of no other name. It has no spare capacity, so appending to it copies.
func name(space store.Space, key string) []byte {
	b := make([]byte, 0, 4+len(space)+len(key))
	b = append(binary.BigEndian.AppendUint16(b, uint16(len(space))), space...)
	return append(binary.BigEndian.AppendUint16(b, uint16(len(key))), key...)
}

func appendWords[T ~int64 | ~uint64](b []byte, words ...T) []byte {
	for _, w := range words {
		b = binary.BigEndian.AppendUint64(b, uint64(w))
	}
	return b
}

func word[T ~int64 | ~uint64](b []byte, i int) T {
	return T(binary.BigEndian.Uint64(b[i*wordSize:]))
}

// view reads and writes the layout within one bbolt transaction, at one instant.
type view struct {
	tx  *bolt.Tx
	now int64
}

func (v view) bucket(name string) *bolt.Bucket { return v.tx.Bucket([]byte(name)) }

func (v view) deadline(ttl time.Duration) int64 {
	if ttl == 0 {
		return 0
	}
	return v.now + store.Millis(ttl)
}

func (v view) expired(stored []byte) bool {
	deadline := word[int64](stored, 0)
	return deadline != 0 && deadline < v.now
}

// live returns a stored record or counter, or nil if it is absent or has expired.
func (v view) live(bucket string, key []byte) []byte {
	if stored := v.bucket(bucket).Get(key); stored != nil && !v.expired(stored) {
		return stored
	}
	return nil
}

// record returns a Record whose Value is valid only within the transaction.
func (v view) record(key []byte) store.Record {
	stored := v.live(recordBucket, key)
	if stored == nil {
		return store.Record{}
	}
	const header = 3
	record := store.Record{Version: word[store.Version](stored, 1)}
	for i := range int(word[int64](stored, 2)) {
		record.Tally = append(record.Tally, word[int64](stored, header+i))
	}
	record.Value = stored[(header+len(record.Tally))*wordSize:]
	return record
}

func (v view) putRecord(key []byte, put store.Put, tally []int64) error {
	records := v.bucket(recordBucket)
	version, err := records.NextSequence()
	if err != nil {
		return err
	}
	if !put.Tally {
		tally = nil
	}
	stored := appendWords(appendWords(nil, v.deadline(put.TTL)), version, uint64(len(tally)))
	return records.Put(key, append(appendWords(stored, tally...), put.Value...))
}

func (v view) counter(key []byte) int64 {
	return v.counterAt(v.bucket(counterBucket).Cursor(), key)
}

// counterAt is counter for a caller that reads many, and so keeps one cursor on their bucket.
func (v view) counterAt(cursor *bolt.Cursor, key []byte) int64 {
	if found, stored := cursor.Seek(key); bytes.Equal(found, key) && !v.expired(stored) {
		return word[int64](stored, 1)
	}
	return 0
}

func (v view) putCounter(key []byte, value int64, ttl time.Duration) error {
	return v.bucket(counterBucket).Put(key, appendWords(nil, v.deadline(ttl), value))
}

func (v view) extent(log []byte) store.Extent {
	if stored := v.bucket(extentBucket).Get(log); stored != nil {
		return store.Extent{Trimmed: word[uint64](stored, 0), Last: word[uint64](stored, 1)}
	}
	return store.Extent{}
}

func (v view) putExtent(log []byte, extent store.Extent) error {
	return v.bucket(extentBucket).Put(log, appendWords(nil, extent.Trimmed, extent.Last))
}

func (v view) members(space store.Space, r store.Range) []string {
	index := name(space, r.Index)
	// Both bounds are exclusive. No member is empty, and none sorts after the next possible name.
	low, high := append(index, r.After...), successor(index)
	if r.Before != "" {
		high = append(name(space, r.Index), r.Before...)
	}
	cursor := v.bucket(memberBucket).Cursor()
	var key []byte
	step := cursor.Next
	if r.Reverse {
		step = cursor.Prev
		if key, _ = cursor.Seek(high); key == nil {
			key, _ = cursor.Last()
		} else {
			key, _ = step()
		}
	} else if key, _ = cursor.Seek(low); bytes.Equal(key, low) {
		key, _ = step()
	}
	var members []string
	for ; len(members) < r.Limit && bytes.Compare(low, key) < 0 && bytes.Compare(key, high) < 0; key, _ = step() {
		members = append(members, string(key[len(index):]))
	}
	return members
}

// successor returns the lowest key above all that start with a name. A name's first byte is never 0xff.
func successor(name []byte) []byte {
	last := len(name) - 1
	for name[last] == 0xff {
		last--
	}
	return append(name[:last:last], name[last]+1)
}
