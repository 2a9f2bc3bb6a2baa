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

// load reads the files, notes their earlier state in a.tried, and returns every mistake. Each part is loaded on its own,
// so that a mistake in one cannot hold back another's change, such as a removed key or a new deny rule.
func (a *App) load(previous *tokens.Verifier) (next loaded, err error) {
	l := loading{tried: snap(), starting: a.started == nil}
	defer func() { a.tried = l.tried }()

	c := a.latest.Load()
	usable := l.loadPart("the last good configuration and keys stay in force", func() (err error) {
		if next.config, err = config.LoadNoting(a.configPath, l.note); err != nil {
			return err
		}
		next.credentials.Keys = identity.NewKeys(next.config.Keys)
		next.credentials.Schemes = next.config.CardSchemes()
		next.credentials.SubjectTypes = next.config.SubjectTypes
		next.credentials.Tokens, err = a.verifier(next.config, previous)
		return err
	}, a.configPath)
	if usable {
		c = next.config
	} else {
		next.config = nil
	}
	if c == nil {
		return loaded{}, l.err
	}

	usable = l.loadPart("the last good policy stays in force", func() (err error) {
		next.policy, err = policy.Load(c.Policy)
		return err
	}, c.Policy)
	if !usable {
		next.policy = nil
	}

	if !l.starting { // Pipelines are loaded before the upstreams that name them.
		l.loadPart("the last good pipelines stay in force", func() error { return a.inspection.SetPipelines(c.Pipelines) })
	}
	a.reloadUpstreams(&l, c)

	if c.TLS == nil || !l.starting && a.started.TLS == nil {
		return next, l.err
	}
	var apply func()
	usable = l.loadPart("the last good certificate stays in force", func() (err error) {
		apply, err = a.certificates.ReadPair(c.TLS.Cert, c.TLS.Key)
		return err
	}, c.TLS.Cert, c.TLS.Key)
	if usable {
		next.certificates = append(next.certificates, apply)
	}
	usable = l.loadPart("the last good client_ca stays in force", func() (err error) {
		apply, err = a.certificates.ReadClientCA(c.TLS.ClientCA)
		return err
	}, c.TLS.ClientCA)
	if usable {
		next.certificates = append(next.certificates, apply)
	}
	return next, l.err
}

// loading is one pass over the files.
type loading struct {
	tried snapshot
	// before is the state of the current part's files from before they were read.
	before   snapshot
	starting bool
	err      error
}

// note adds a file to the part that is being read, which must not have read it yet.
func (l *loading) note(file string) { l.before = l.before.join(snap(file)) }

// loadPart calls read, and reports whether what it read from the paths can be used. If not, it notes an error
// that starts with consequence.
func (l *loading) loadPart(consequence string, read func() error, paths ...string) bool {
	l.before = snap(paths...)
	err := read()
	l.tried = l.tried.join(l.before)
	// The first half of a policy can be a valid one that lacks its deny rules.
	if now := l.before.retake(); !l.starting && (!now.equal(l.before) || now.beingWritten()) {
		l.tried.unsettled, err = true, errChanging
	}
	if err != nil && !l.starting {
		err = fmt.Errorf("%s:\n%w", consequence, err)
	}
	l.err = errors.Join(l.err, err)
	return err == nil
}
