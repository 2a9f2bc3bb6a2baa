package app

import (
	"errors"
	"fmt"

	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/config"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/identity/tokens"
	"github.com/agentpdp/agentpdp/internal/policy"
)

var errChanging = errors.New("the files are still being written; they will be loaded once that ends")

// loaded is those parts of the files that are free of mistakes. The others are nil.
type loaded struct {
	config      *config.Config
	credentials authorize.Credentials
	policy      *policy.Policy
	// certificates put the server's pair and the clients' authorities in force.
	certificates []func()
}

func (l *loaded) applyCertificates() {
	for _, apply := range l.certificates {
		apply()
	}
}

// load reads the files, notes in a.tried how they stood beforehand, and returns every mistake. Each part stands alone:
// a mistake in one must not keep a removed key, a distrusted authority or a policy without its new deny rule in force.
func (a *App) load(previous *tokens.Verifier) (next loaded, err error) {
	l := loading{tried: snap(), starting: a.started == nil}
	defer func() { a.tried = l.tried }()

	c := a.latest.Load()
	if l.part("the last good configuration and keys stay in force", func() (err error) {
		if next.config, err = config.LoadNoting(a.configPath, l.note); err != nil {
			return err
		}
		next.credentials.Keys = identity.NewKeys(next.config.Keys)
		next.credentials.Schemes = next.config.CardSchemes()
		next.credentials.SubjectTypes = next.config.SubjectTypes
		next.credentials.Tokens, err = a.verifier(next.config, previous)
		return err
	}, a.configPath) {
		c = next.config
	} else if next.config = nil; c == nil {
		return loaded{}, l.err
	}

	if !l.part("the last good policy stays in force", func() (err error) {
		next.policy, err = policy.Load(c.Policy)
		return err
	}, c.Policy) {
		next.policy = nil
	}

	if !l.starting { // Before the upstreams that name them.
		l.part("the last good pipelines stay in force", func() error { return a.inspection.SetPipelines(c.Pipelines) })
	}
	a.reloadUpstreams(&l, c)

	if c.TLS == nil || !l.starting && a.started.TLS == nil {
		return next, l.err
	}
	var apply func()
	if l.part("the last good certificate stays in force", func() (err error) {
		apply, err = a.certificates.ReadPair(c.TLS.Cert, c.TLS.Key)
		return err
	}, c.TLS.Cert, c.TLS.Key) {
		next.certificates = append(next.certificates, apply)
	}
	if l.part("the last good client_ca stays in force", func() (err error) {
		apply, err = a.certificates.ReadClientCA(c.TLS.ClientCA)
		return err
	}, c.TLS.ClientCA) {
		next.certificates = append(next.certificates, apply)
	}
	return next, l.err
}

// loading is one pass over the files.
type loading struct {
	tried snapshot
	// before is how the files of the part that is being read stood before it.
	before   snapshot
	starting bool
	err      error
}

// note adds a file to the part that is being read, which must not have read it yet.
func (l *loading) note(file string) { l.before = l.before.join(snap(file)) }

// part calls read, and reports whether what it read from the paths can be used. If not, the error says what follows.
func (l *loading) part(otherwise string, read func() error, paths ...string) bool {
	l.before = snap(paths...)
	err := read()
	l.tried = l.tried.join(l.before)
	// The first half of a policy can be a valid one that lacks its deny rules.
	if now := l.before.again(); !l.starting && (!now.equal(l.before) || now.beingWritten()) {
		l.tried.unsettled, err = true, errChanging
	}
	if err != nil && !l.starting {
		err = fmt.Errorf("%s:\n%w", otherwise, err)
	}
	l.err = errors.Join(l.err, err)
	return err == nil
}
