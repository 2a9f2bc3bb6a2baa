package server

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"
)

// Certificates is the server's certificate and the authorities of its clients. Either can be replaced while it serves.
// It is safe for concurrent use.
type Certificates struct {
	pair atomic.Pointer[tls.Certificate]
	// clients is nil when none is asked for a certificate.
	clients atomic.Pointer[authorities]
}

type authorities struct {
	list []*x509.Certificate
	pool *x509.CertPool
}

// TLSConfig returns a configuration for any listener, HTTP or gRPC, that uses what is in force at each handshake. A pair
// must be in force before the first.
func (c *Certificates) TLSConfig() *tls.Config {
	base := &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}}
	outer := base.Clone()
	outer.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := base.Clone()
		config.Certificates = []tls.Certificate{*c.pair.Load()}
		if clients := c.clients.Load(); clients != nil {
			config.ClientAuth, config.ClientCAs = tls.VerifyClientCertIfGiven, clients.pool
		}
		return config, nil
	}
	return outer
}

// Client returns the certificate that a connection's handshake verified, or nil. A connection can outlast both the
// certificate and the trust in its authority, so ask at each call.
func (c *Certificates) Client(state *tls.ConnectionState, now time.Time) *x509.Certificate {
	clients := c.clients.Load()
	if clients == nil {
		return nil
	}
	expired := func(link *x509.Certificate) bool { return now.After(link.NotAfter) }
	for _, chain := range state.VerifiedChains {
		if slices.ContainsFunc(clients.list, chain[len(chain)-1].Equal) && !slices.ContainsFunc(chain, expired) {
			return chain[0]
		}
	}
	return nil
}

// ReadPair reads the server's certificate chain and key, and returns the function that puts them in force.
func (c *Certificates) ReadPair(certFile, keyFile string) (apply func(), err error) {
	chain, _, err := readCertificates(certFile)
	if err != nil {
		return nil, fmt.Errorf("tls.cert: %w", err)
	}
	key, err := os.ReadFile(keyFile)
	if err != nil {
		return nil, fmt.Errorf("tls.key: %w", err)
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("tls.key: %s must hold the unencrypted PEM key of %s: %w", keyFile, certFile, err)
	}
	return func() { c.pair.Store(&pair) }, nil
}

// ReadClientCA reads the clients' authorities, of which there are none if file is empty, and returns the function that
// puts them in force.
func (c *Certificates) ReadClientCA(file string) (apply func(), err error) {
	if file == "" {
		return func() { c.clients.Store(nil) }, nil
	}
	clients := &authorities{pool: x509.NewCertPool()}
	if _, clients.list, err = readCertificates(file); err != nil {
		return nil, fmt.Errorf("tls.client_ca: %w", err)
	}
	for _, authority := range clients.list {
		clients.pool.AddCert(authority)
	}
	return func() { c.clients.Store(clients) }, nil
}

// readCertificates refuses a file with a damaged block, which the standard library would pass over: the first half of a
// chain parses, and then no client can verify it.
func readCertificates(file string) (text []byte, certificates []*x509.Certificate, err error) {
	if text, err = os.ReadFile(file); err != nil {
		return nil, nil, err
	}
	blocks := 0
	block, rest := pem.Decode(text)
	for ; block != nil; block, rest = pem.Decode(rest) {
		blocks++
		if block.Type == "CERTIFICATE" {
			certificate, parseErr := x509.ParseCertificate(block.Bytes)
			certificates, err = append(certificates, certificate), errors.Join(err, parseErr)
		}
	}
	cutShort := blocks != bytes.Count(text, []byte("-----BEGIN")) || bytes.HasPrefix(bytes.TrimSpace(rest), []byte("-"))
	if err != nil || cutShort || len(certificates) == 0 {
		return nil, nil, errors.Join(fmt.Errorf("%s must hold one or more whole PEM certificates", file), err)
	}
	return text, certificates, nil
}
