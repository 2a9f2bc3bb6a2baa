package upstream

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"unicode"

	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// files has the text of each of Config.Files, without the space around it.
type files map[string]string

func readFiles(c *Config) (files, error) {
	read := files{}
	for _, f := range c.files() {
		text, err := yamldoc.ReadFile(f.path)
		if err == nil {
			text, err = yamldoc.Decode(text)
		}
		// The path is left out, since the secret itself may have been written in its place.
		if failure, ok := errors.AsType[*fs.PathError](err); ok {
			err = failure.Err
		}
		content := strings.TrimSpace(string(text))
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s cannot be read: %w", f.key, err)
		case content == "":
			return nil, fmt.Errorf("%s is an empty file", f.key)
		case strings.HasPrefix(f.key, "auth.") && strings.ContainsFunc(content, unicode.IsControl):
			return nil, fmt.Errorf("%s must hold one line", f.key)
		}
		read[f.path] = content
	}
	return read, nil
}

type namedFile struct{ key, path string }

func (c *Config) files() []namedFile {
	all := []namedFile{
		{"auth.bearer_file", c.Auth.BearerFile}, {"card_key", c.CardKey}, {"tls.ca", c.TLS.CA}, {"tls.cert", c.TLS.Cert}, {"tls.key", c.TLS.Key},
	}
	if basic := c.Auth.Basic; basic != nil {
		all = append(all, namedFile{"auth.basic.password_file", basic.PasswordFile})
	}
	if oauth := c.Auth.OAuth; oauth != nil {
		all = append(all, namedFile{"auth.oauth.client_secret_file", oauth.ClientSecretFile},
			namedFile{"auth.oauth.refresh_token_file", oauth.RefreshTokenFile})
	}
	return slices.DeleteFunc(all, func(f namedFile) bool { return f.path == "" })
}

// Files returns the paths that Pool.Set reads for this upstream.
func (c *Config) Files() (paths []string) {
	for _, f := range c.files() {
		paths = append(paths, f.path)
	}
	return paths
}

// tlsConfig trusts the CA, if there is one, and whatever is in roots.
func (f files) tlsConfig(c TLS, roots *x509.CertPool) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CA != "" {
		config.RootCAs = roots
		if !roots.AppendCertsFromPEM([]byte(f[c.CA])) {
			return nil, errors.New("tls.ca holds no certificate in PEM form")
		}
	}
	if c.Cert != "" {
		pair, err := tls.X509KeyPair([]byte(f[c.Cert]), []byte(f[c.Key]))
		if err != nil {
			return nil, fmt.Errorf("tls.cert and tls.key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
