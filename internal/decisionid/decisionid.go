// Package decisionid makes and verifies the ids of decisions.
package decisionid

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base32"
	"encoding/binary"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/agentpdp/agentpdp/internal/secret"
)

// An id has six bytes of time in milliseconds, a serial number of six bytes whose last two bits are the Result, and an
// eight-byte MAC that ties those to the key that asked. So ids sort by time, and any replica can tell who was granted a
// decision although most decisions write nothing to the store.
const (
	headSize = 12
	idSize   = headSize + 8
)

var idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// Result is what a decision let its caller do.
type Result uint8

// The results. Charged is a grant that charged a limit.
const (
	NotGranted Result = iota
	Granted
	Charged
)

// Maker makes and verifies ids. It is safe for concurrent use.
type Maker struct {
	// ciphers has one cipher for each secret. The current secret's comes first.
	ciphers []cipher.Block
	serial  atomic.Uint64
}

// NewMaker returns a Maker whose ids any replica with the same secrets can verify.
func NewMaker(secrets *secret.Ring) *Maker {
	m := &Maker{}
	for _, key := range secrets.Keys("decision ids") {
		block, _ := aes.NewCipher(key) // It fails only for a key of the wrong size.
		m.ciphers = append(m.ciphers, block)
	}
	var start [8]byte
	rand.Read(start[:])
	m.serial.Store(binary.BigEndian.Uint64(start[:]))
	return m
}

// New returns the id of a decision that is made now for the named key.
func (m *Maker) New(key string, result Result, now time.Time) string {
	var id [idSize]byte
	binary.BigEndian.PutUint64(id[4:], m.serial.Add(1)<<2|uint64(result))
	var millis [8]byte
	binary.BigEndian.PutUint64(millis[:], uint64(now.UnixMilli()))
	copy(id[:6], millis[2:])
	copy(id[headSize:], tag(m.ciphers[0], id[:headSize], key))
	var text [idSize * 8 / 5]byte
	idEncoding.Encode(text[:], id[:])
	return string(text[:])
}

// Verify reports whether text is the id of a decision that was made for the named key, and returns that decision's result.
func (m *Maker) Verify(text, key string) (result Result, valid bool) {
	id := decode(text)
	if id == nil {
		return NotGranted, false
	}
	for _, block := range m.ciphers {
		valid = valid || subtle.ConstantTimeCompare(tag(block, id[:headSize], key), id[headSize:]) == 1
	}
	return Result(id[headSize-1] & 3), valid
}

// Time returns the time that an id states, without verifying the id. It is zero if text does not have the form of an id.
func Time(text string) time.Time {
	id := decode(text)
	if id == nil {
		return time.Time{}
	}
	return time.UnixMilli(int64(binary.BigEndian.Uint64(id) >> 16))
}

// decode returns nil unless text is exactly how an id is spelt.
func decode(text string) []byte {
	id, err := idEncoding.DecodeString(text)
	if err != nil || len(id) != idSize || idEncoding.EncodeToString(id) != text {
		return nil
	}
	return id
}

// tag is CBC-MAC over exactly two blocks: the head, and a hash of the key's name, which only an operator chooses.
func tag(block cipher.Block, head []byte, key string) []byte {
	var name [8]byte
	binary.BigEndian.PutUint64(name[:], xxhash.Sum64String(key))
	mac := make([]byte, aes.BlockSize)
	copy(mac, head)
	block.Encrypt(mac, mac)
	subtle.XORBytes(mac, mac, name[:])
	block.Encrypt(mac, mac)
	return mac[:idSize-headSize]
}
