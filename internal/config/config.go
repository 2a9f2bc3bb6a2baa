// Package config owns the configuration file: its keys, their defaults and the mistakes that can be made in it. Each
// section has its own file here. No message quotes a value, since any of them may be a credential.
package config

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/agentpdp/agentpdp/internal/cards"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/identity/revocations"
	"github.com/agentpdp/agentpdp/internal/identity/tokens"
	"github.com/agentpdp/agentpdp/internal/inspect"
	"github.com/agentpdp/agentpdp/internal/quota"
	"github.com/agentpdp/agentpdp/internal/store/redis"
	"github.com/agentpdp/agentpdp/internal/webhooks"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// Config is a checked configuration, with defaults filled in. Its paths can be opened as they are.
type Config struct {
	// Listen is the host and port to serve on.
	Listen string
	// GRPCListen, unless empty, is a second one, for gRPC alone.
	GRPCListen string
	// Plaintext allows Listen to reach beyond loopback without TLS.
	Plaintext bool
	// TLS is nil when the server does not speak it.
	TLS *TLS
	// Origins are those whose pages may call the RPCs.
	Origins []string
	// PublicURL has no trailing slash. It is empty when the listening address is to be used.
	PublicURL string
	// Policy is a policy file or folder.
	Policy     string
	DataDir    string
	SecretFile string
	// OldSecretFiles hold secrets that only read.
	OldSecretFiles []string
	// Redis is nil for the embedded store.
	Redis *redis.Config
	// MaxStaleness is how long decisions go on without reading the revocation list.
	MaxStaleness time.Duration
	// StopTimeout is how long calls in flight have to finish once the server is told to stop.
	StopTimeout time.Duration
	Keys        []identity.Key
	// Issuers are those whose access tokens are accepted.
	Issuers []tokens.Issuer
	// Schemes is what cards say of getting a token. It is nil when that is to follow from the issuers.
	Schemes cards.Schemes
	// SubjectTypes are the types of AuthZEN subject that are people.
	SubjectTypes []string
	Audit        Audit
	Limits       quota.Limits
	// Webhooks are told of each change to an approval.
	Webhooks []webhooks.Hook
	// Pipelines are by name, and include the default one.
	Pipelines map[string]inspect.Settings
	// Gateway is nil when it is off.
	Gateway *Gateway
}

// Load reads a configuration file. Mistakes in it come back together, as yamldoc.Problems.
func Load(path string) (*Config, error) { return LoadNoting(path, func(string) {}) }

// LoadNoting is Load, and calls note with each other file that the result depends on, before reading it. It does so
// even if there are mistakes, since a change to such a file can mend one.
func LoadNoting(path string, note func(file string)) (*Config, error) {
	src, err := yamldoc.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	r := &reader{dir: filepath.Dir(path), note: note}
	root := r.Parse(path, src)
	if root == nil {
		return nil, r.Err()
	}
	unset := expandEnvironment(root)

	dropEmptySchemes(root)
	top := r.Keys(root, "the configuration",
		"listen", "grpc_listen", "plaintext", "tls", "cors", "old_secret_files",
		"public_url", "policy", "data_dir", "secret_file", "redis", "max_staleness", "stop_timeout", "keys", "issuers", "webhooks", "audit", "gateway", "limits",
		"security_schemes", "pipelines", "authzen")
	r.Require(root, "the configuration", "policy", "keys")
	c := &Config{Policy: r.path(top.Get("policy"))}
	r.listener(c, top)
	r.storage(c, top)
	r.audit(c, top.Get("audit"))
	c.Limits = r.limits(top.Get("limits"))
	c.MaxStaleness = r.durationFromASecond(top, "max_staleness", revocations.DefaultMaxStaleness)
	c.StopTimeout = r.durationFromASecond(top, "stop_timeout", DefaultStopTimeout)
	c.Keys = r.keys(top.Get("keys"))
	c.Issuers = r.issuers(top.Get("issuers"))
	r.keysBesideIssuers(c, top.Get("keys"))
	c.SubjectTypes = r.subjectTypes(top.Get("authzen"))
	c.Schemes = r.securitySchemes(top.Get("security_schemes"))
	c.Webhooks = r.webhooks(top.Get("webhooks"))
	c.Pipelines = r.pipelines(top.Get("pipelines"))
	c.Gateway = r.gateway(top.Get("gateway"), top.Get("redis") != nil && top.Get("public_url") == nil)

	// A value that could not be expanded has that one mistake, and not those that follow from it.
	unexpanded := unset.Problems()
	for _, p := range r.Problems() {
		if !slices.ContainsFunc(unexpanded, func(u yamldoc.Problem) bool { return u.Pos == p.Pos }) {
			unset.Errorf(p.Pos, "%s", p.Message)
		}
	}
	if err := unset.Err(); err != nil {
		return nil, err
	}
	return c, nil
}

// NeedsRestart names the settings in which next differs from c and which a running server cannot change.
func (c *Config) NeedsRestart(next *Config) []string {
	var names []string
	for name, same := range map[string]bool{
		"limits":           c.Limits == next.Limits,
		"audit":            c.Audit == next.Audit,
		"gateway":          c.Gateway.startsAs(next.Gateway),
		"listen":           c.Listen == next.Listen,
		"grpc_listen":      c.GRPCListen == next.GRPCListen,
		"plaintext":        c.Plaintext == next.Plaintext,
		"public_url":       c.PublicURL == next.PublicURL,
		"max_staleness":    c.MaxStaleness == next.MaxStaleness,
		"stop_timeout":     c.StopTimeout == next.StopTimeout,
		"data_dir":         c.DataDir == next.DataDir,
		"secret_file":      c.SecretFile == next.SecretFile,
		"tls":              (c.TLS == nil) == (next.TLS == nil),
		"old_secret_files": slices.Equal(c.OldSecretFiles, next.OldSecretFiles),
		"redis":            reflect.DeepEqual(c.Redis, next.Redis),
	} {
		if !same {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// reader reads the sections of one file.
type reader struct {
	yamldoc.Report
	dir  string
	note func(file string)
	// verifiesClients says that there is a client_ca, once tls has been read.
	verifiesClients bool
	// pipelineNames are known once pipelines has been read.
	pipelineNames []string
}

// id reads text that is compared exactly with what tokens and requests say. With a stray character, such as the line
// end of a variable, a person would be a second approver of their own requests, whom no revocation stops.
func (r *reader) id(n *yamldoc.Node) string {
	text := r.String(n)
	if identity.HasStrays(text) {
		r.Errorf(n.Pos, "this has white space at an end or an invisible character; type it again, or mend the variable that gives it")
	}
	return text
}

// ids reads a list of them. It returns nil only for an absent list or a mistake.
func (r *reader) ids(n *yamldoc.Node) []string {
	texts := r.Strings(n)
	if texts != nil && len(texts) == len(n.Items) {
		for _, item := range n.Items {
			r.id(item)
		}
	}
	return texts
}

// path reads a path that is relative to the file.
func (r *reader) path(n *yamldoc.Node) string {
	path := r.String(n)
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(r.dir, path)
}

// input is path for a file that is read with the configuration.
func (r *reader) input(n *yamldoc.Node) string {
	path := r.path(n)
	if path != "" {
		r.note(path)
	}
	return path
}
