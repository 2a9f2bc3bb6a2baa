package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/sleep"
	"github.com/agentpdp/agentpdp/internal/store"
)

// minRefreshGap is the least time between two readings of an upstream, however many changes it announces.
const minRefreshGap = time.Second

// Options configures a Pool. Each field has a default.
type Options struct {
	Log *slog.Logger
	Now func() time.Time
	// Store and Secrets keep the tokens that a refresh token leads to. Without them, those last as long as the Pool.
	Store   store.Store
	Secrets *secret.Ring
	// Screen may rewrite a skill's Card and Tool before it is published, or withhold it with an error. It is called
	// after each refresh, for several upstreams at once.
	Screen func(pipeline string, skill *Skill) error
	// Record, unless nil, is told of each change in what an upstream offers. Pools that share a Store report it once.
	Record func(Change)
	// Refresh is how often a card is read again: a minute. After a failure it is the longest wait.
	Refresh time.Duration
	// Timeout bounds reading a card, getting a token, and getting or cancelling a task: ten seconds.
	Timeout time.Duration
	// MaxBytes bounds an answer, or one event of a stream: 8 MiB.
	MaxBytes int
}

// Pool keeps the catalogue current. It is safe for concurrent use.
type Pool struct {
	options   Options
	catalogue atomic.Pointer[Catalogue]
	// changed tells Run that there are new members.
	changed chan struct{}
	setting sync.Mutex

	// mu guards members and what is learned of each. It is never held across a call to an upstream or to Screen.
	mu      sync.Mutex
	members map[string]*member
	// published is closed, and replaced, at each new catalogue.
	published chan struct{}
}

// member is one upstream under one configuration.
type member struct {
	config Config
	files  files
	// link is nil for a stdio server.
	link      *link
	source    source
	instances map[string]*Instance
	// announced has a value while a change that the upstream announced waits to be read.
	announced chan struct{}

	// stop is nil until Run has started its refreshes.
	stop    context.CancelFunc
	checked time.Time
	offer   *Offer
	listing *listing
	// recorded has the pins whose changes have been reported. Only the member's own refreshes use it.
	recorded map[string]string
}

// source is an Agent that can say what it offers.
type source interface {
	Agent
	discover(ctx context.Context) (*Offer, error)
}

// New returns a Pool with no upstreams.
func New(options Options) *Pool {
	if options.Now == nil {
		options.Now = time.Now
	}
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	options.Refresh = cmp.Or(options.Refresh, time.Minute)
	options.Timeout = cmp.Or(options.Timeout, 10*time.Second)
	options.MaxBytes = cmp.Or(options.MaxBytes, 8<<20)
	p := &Pool{options: options, changed: make(chan struct{}, 1)}
	p.publish()
	return p
}

// Catalogue returns what is published now. The pointer is the same until something in it changes.
func (p *Pool) Catalogue() *Catalogue { return p.catalogue.Load() }

// Changes returns a channel that is closed when the next catalogue is published. To miss none, call it before Catalogue.
func (p *Pool) Changes() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.published
}

// Ready reports whether each upstream has been tried once. After Set has added one, it is false until that is tried.
func (p *Pool) Ready() bool {
	for _, u := range p.Catalogue().Upstreams {
		if u.Checked.IsZero() {
			return false
		}
	}
	return true
}

// Checked returns when an upstream's card or tools were last asked for, or the zero time.
func (p *Pool) Checked(name string) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	if m := p.members[name]; m != nil {
		return m.checked
	}
	return time.Time{}
}

// Set puts the upstreams in force, or with an error changes nothing. It reads their files and does not wait for the
// network. Calls that are under way go on as they began.
func (p *Pool) Set(ctx context.Context, configs []Config) error {
	p.setting.Lock()
	defer p.setting.Unlock()
	next := make(map[string]*member, len(configs))
	var mistakes []error
	for _, c := range configs {
		m, err := p.prepare(ctx, c, p.members[c.Name])
		if next[c.Name] != nil {
			err = errors.New("it is listed twice")
		}
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("upstream %s: %w", c.Name, err))
		}
		next[c.Name] = m
	}
	if mistakes != nil {
		return errors.Join(mistakes...)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	same := len(next) == len(p.members)
	for name, old := range p.members {
		if next[name] != old {
			same = false
			if old.stop != nil {
				old.stop()
			}
			old.replaceWith(next[name])
		}
	}
	if !same {
		p.members = next
		p.publish()
		select {
		case p.changed <- struct{}{}:
		default:
		}
	}
	return nil
}

// prepare returns old, which may be nil, if nothing has changed. Otherwise it returns a new member that reuses what is still
// valid.
func (p *Pool) prepare(ctx context.Context, c Config, old *member) (*member, error) {
	if !ValidName(c.Name) {
		return nil, errors.New("the name is not valid")
	}
	m, err := newMember(c, old, p.options)
	if err != nil || m == old {
		return m, err
	}
	var problem string
	if old != nil && sameEndpoint(&c, &old.config) && m.files[c.CardKey] == old.files[old.config.CardKey] {
		p.mu.Lock()
		m.offer, m.checked, problem = old.offer, old.checked, old.listing.upstream.Problem
		p.mu.Unlock()
		if agent, ok := m.source.(*a2aAgent); ok && m.offer != nil {
			if err := agent.useOffer(ctx, m.offer); err != nil {
				return nil, err
			}
		}
	}
	m.listing = m.list(m.offer, m.checked, problem, p.options.Screen)
	return m, nil
}

func newMember(c Config, old *member, options Options) (*member, error) {
	read, err := readFiles(&c)
	if err != nil {
		return nil, err
	}
	if old != nil && reflect.DeepEqual(c, old.config) && reflect.DeepEqual(read, old.files) {
		return old, nil
	}
	m := &member{config: c, files: read, instances: map[string]*Instance{}, announced: make(chan struct{}, 1)}
	m.instances[""], err = newInstance(c.Data)
	if err != nil {
		return nil, err
	}
	for id, mapping := range c.Skills {
		m.instances[id], err = newInstance(mapping.Data)
		if err != nil {
			return nil, fmt.Errorf("skill %s: %w", id, err)
		}
	}
	if c.Command == nil {
		m.link, err = newLink(&c, read, options)
		if err != nil {
			return nil, err
		}
	}
	if old != nil && old.link != nil && m.link != nil {
		m.link.inherit(old.link)
	}
	if c.MCP {
		m.source = newMCPAgent(m, old, options)
	} else {
		m.source, err = newA2AAgent(m.link, read[c.CardKey])
	}
	return m, err
}

// Discover reads an upstream's card or tools once. It needs no name and no permission.
func Discover(ctx context.Context, c Config) (*Offer, error) {
	m, err := newMember(c, nil, New(Options{}).options)
	if err != nil {
		return nil, err
	}
	defer m.close()
	return m.discover(ctx)
}

func (m *member) discover(ctx context.Context) (offer *Offer, err error) {
	timeout := processStartTimeout
	if m.link != nil {
		timeout = m.link.timeout
	}
	ctx, cancel := context.WithTimeout(asGateway(ctx), timeout)
	defer cancel()
	err = recoverPanic(func() (err error) {
		offer, err = m.source.discover(ctx)
		return err
	})
	if err != nil && (errors.Is(ctx.Err(), context.DeadlineExceeded) || errors.Is(err, context.DeadlineExceeded)) {
		return nil, fmt.Errorf("it did not answer in time: %w", context.DeadlineExceeded)
	}
	return offer, err
}

// Close stops the upstreams' processes. It is called once the last call has been answered.
func (p *Pool) Close() {
	p.setting.Lock()
	defer p.setting.Unlock()
	var closing sync.WaitGroup
	defer closing.Wait()
	for _, m := range p.members {
		closing.Go(m.close)
	}
}

// Run refreshes each upstream, apart from the others, until ctx ends.
func (p *Pool) Run(ctx context.Context) {
	var watching sync.WaitGroup
	defer watching.Wait()
	for {
		p.mu.Lock()
		for _, m := range p.members {
			if m.stop == nil {
				own, stop := context.WithCancel(ctx)
				m.stop = stop
				watching.Go(func() { p.watch(own, m) })
			}
		}
		p.mu.Unlock()
		select {
		case <-p.changed:
		case <-ctx.Done():
			return
		}
	}
}

func (p *Pool) watch(ctx context.Context, m *member) {
	defer m.link.close()
	retry := backoff.NewExponentialBackOff()
	retry.InitialInterval, retry.MaxInterval = min(time.Second, p.options.Refresh), p.options.Refresh
	retry.Reset()
	for {
		wait := p.options.Refresh
		if p.refresh(ctx, m) {
			retry.Reset()
		} else {
			wait = min(wait, retry.NextBackOff())
		}
		rest := min(wait, minRefreshGap)
		if sleep.For(ctx, rest) != nil {
			return
		}
		select {
		case <-time.After(wait - rest):
		case <-m.announced:
		case <-ctx.Done():
			return
		}
	}
}

// announce asks for an early refresh of the member. It does not block.
func (m *member) announce() {
	select {
	case m.announced <- struct{}{}:
	default:
	}
}

// refresh asks m what it offers, and reports whether it answered. A failure leaves the last offer in force.
func (p *Pool) refresh(ctx context.Context, m *member) bool {
	offer, err := m.discover(ctx)
	if ctx.Err() != nil {
		return false
	}
	var problem string
	if err != nil {
		offer, problem = m.offer, excerpt(err.Error())
	}
	now := p.options.Now()
	next := m.list(offer, now, problem, p.options.Screen)

	p.mu.Lock()
	m.offer, m.checked = offer, now
	if old := m.listing; p.members[m.config.Name] == m && !next.same(old) {
		m.listing = next
		p.publish()
		next.log(ctx, p.options.Log, old)
	}
	p.mu.Unlock()
	if err == nil {
		p.recordChanges(ctx, m, next.pins, offer.Problem != "")
	}
	return err == nil
}

// publish builds a new catalogue from the members. The caller must hold mu.
func (p *Pool) publish() {
	c := &Catalogue{Upstreams: make(map[string]*Upstream, len(p.members))}
	for name, m := range p.members {
		c.Upstreams[name] = m.listing.upstream
		c.Skills = append(c.Skills, m.listing.skills...)
	}
	slices.SortFunc(c.Skills, func(a, b *Skill) int { return strings.Compare(a.ID, b.ID) })
	p.catalogue.Store(c)
	if p.published != nil {
		close(p.published)
	}
	p.published = make(chan struct{})
}
