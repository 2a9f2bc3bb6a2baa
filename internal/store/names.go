package store

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"strings"
	"time"
)

// maxPart is the longest text that a name holds as it is.
const maxPart = 256

// Name joins a fixed prefix and texts that users chose into a name. Different texts give different names, whatever
// they hold, and a name of up to twenty parts is within MaxName.
func Name(prefix string, parts ...string) string {
	name := append(make([]byte, 0, 128), prefix...)
	for _, part := range parts {
		part = Clip(part)
		name = append(append(strconv.AppendInt(append(name, '/'), int64(len(part)), 10), ':'), part...)
	}
	return string(name)
}

// Clip returns a text as Name holds it: a long one becomes its start and its hash.
func Clip(part string) string {
	if len(part) <= maxPart {
		return part
	}
	sum := sha256.Sum256([]byte(part))
	// This is longer than maxPart, so it equals no text that was left as it is.
	return strings.ToValidUTF8(part[:maxPart-32], "") + "…" + hex.EncodeToString(sum[:])
}

// Parts takes apart what Name made. Long texts come back clipped.
func Parts(name string) (prefix string, parts []string) {
	prefix, rest, _ := strings.Cut(name, "/")
	for rest != "" {
		digits, tail, _ := strings.Cut(rest, ":")
		size, err := strconv.Atoi(digits)
		if err != nil || size < 0 || size > len(tail) {
			break
		}
		parts, rest = append(parts, tail[:size]), strings.TrimPrefix(tail[size:], "/")
	}
	return prefix, parts
}

// stampSize is the length of a Stamp.
const stampSize = 16

// Stamp returns a time as text that sorts as times do, to the microsecond. Put first in a member, it orders an index.
func Stamp(t time.Time) string {
	var micros [stampSize / 2]byte
	var text [stampSize]byte
	binary.BigEndian.PutUint64(micros[:], uint64(max(t.UnixMicro(), 0)))
	hex.Encode(text[:], micros[:])
	return string(text[:])
}

// Unstamp takes apart a member that starts with a Stamp.
func Unstamp(member string) (t time.Time, rest string) {
	micros, _ := strconv.ParseInt(member[:min(len(member), stampSize)], 16, 64)
	return time.UnixMicro(micros).UTC(), member[min(len(member), stampSize):]
}
