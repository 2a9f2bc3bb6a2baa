package protofield

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/agentpdp/agentpdp/internal/testseed"
)

func compare(t *testing.T, encoded []byte) {
	t.Helper()
	number, kind, content, rest := Cut(encoded)
	wantNumber, wantKind, wantContent, wantRest := cutAny(encoded)
	if number != wantNumber || kind != wantKind || !bytes.Equal(content, wantContent) || !bytes.Equal(rest, wantRest) {
		t.Fatalf("%x: got field %d of type %d, %x, then %x; want %d, %d, %x, %x",
			encoded, number, kind, content, rest, wantNumber, wantKind, wantContent, wantRest)
	}
}

func TestTheShortCutAgreesWithTheLibraryOnEveryStart(t *testing.T) {
	random := rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, testseed.Get(t))))
	for start := range 1 << 16 {
		encoded := make([]byte, 2+random.Uint64()%140)
		_, _ = random.Read(encoded)
		encoded[0], encoded[1] = byte(start>>8), byte(start)
		compare(t, encoded)
	}
}

func FuzzCut(f *testing.F) {
	for _, seed := range []string{"", "\x08", "\x08\x01", "\x12\x02ab\x08\x01", "\x12\x03ab", "\x02\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(compare)
}
