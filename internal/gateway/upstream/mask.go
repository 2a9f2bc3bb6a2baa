package upstream

import (
	"bytes"
	"io"
	"slices"
	"strings"
)

// minMasked keeps a password that is an ordinary word from being taken out of every answer.
const minMasked = 16

// masked returns body with asterisks in place of the credential in an Authorization header, and of the password. An
// upstream may quote either, most often in an error, and what it says goes to callers, the store and the log.
func masked(body io.ReadCloser, authorization, password string) io.ReadCloser {
	_, credential, _ := strings.Cut(authorization, " ")
	secrets := slices.DeleteFunc([][]byte{[]byte(credential), []byte(password)}, func(secret []byte) bool { return len(secret) < minMasked })
	if len(secrets) == 0 {
		return body
	}
	return &maskedBody{ReadCloser: body, secrets: secrets}
}

// maskedBody holds back only what could be the start of a secret, which the end of a server-sent event never is.
type maskedBody struct {
	io.ReadCloser
	secrets [][]byte
	// held has been read and masked, and its first ready bytes can be passed on. err comes after them.
	held  bytes.Buffer
	ready int
	err   error
}

func (b *maskedBody) Read(p []byte) (n int, _ error) {
	for b.ready == 0 && b.err == nil && len(p) > 0 {
		n, b.err = b.ReadCloser.Read(p)
		b.held.Write(p[:n])
		b.ready = b.mask(b.held.Bytes())
		if b.err != nil {
			b.ready = b.held.Len()
		}
	}
	n = copy(p, b.held.Next(min(len(p), b.ready)))
	b.ready -= n
	if b.ready > 0 {
		return n, nil
	}
	return n, b.err
}

// mask overwrites each whole secret, and returns how much of text comes before any that may be unfinished.
func (b *maskedBody) mask(text []byte) (ready int) {
	ready = len(text)
	for _, secret := range b.secrets {
		for rest, at := text, bytes.Index(text, secret); at >= 0; at = bytes.Index(rest, secret) {
			copy(rest[at:], strings.Repeat("*", len(secret)))
			rest = rest[at+len(secret):]
		}
		for at := max(len(text)-len(secret), 0); at < ready; at++ {
			if bytes.HasPrefix(secret, text[at:]) {
				ready = at
			}
		}
	}
	return ready
}
