package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
)

// maxSkills bounds what one upstream can offer.
const maxSkills = 1000

// Mapping says how one skill or tool is published.
type Mapping struct {
	Permission string
	Restricted bool
	Advertise  *bool
	// Pin, unless empty, is PinOf the only definition that may be published.
	Pin string
	// Data has a CEL expression over `arguments` for each field of the instance.
	Data map[string]string
}

// Offer is what an upstream says of itself. All its text is the upstream's own, and has not been screened.
type Offer struct {
	Name, Description string
	// Skills are under the upstream's own ids. For an MCP server, Tools has the tool behind each.
	Skills []a2a.AgentSkill
	Tools  []*Tool
	// Endpoint is how an agent is called. It is nil for an MCP server.
	Endpoint  *a2a.AgentInterface
	Streaming bool
	// Problem, unless empty, says why the offer is only a part of what the upstream has.
	Problem string
}

// listing is one upstream's part of the catalogue.
type listing struct {
	upstream *Upstream
	skills   []*Skill
	// pins has the pin of all that is offered, published or not, by the upstream's own id.
	pins map[string]string
}

// list maps an offer, which may be nil, to what is published.
func (m *member) list(offer *Offer, checked time.Time, problem string, screen func(string, *Skill) error) *listing {
	c := &m.config
	u := &Upstream{
		Name: c.Name, MCP: c.MCP, Pipeline: cmp.Or(c.Pipeline, DefaultPipeline), Agent: m.source, Checked: checked, Problem: problem,
		Unread: offer == nil, Timeout: c.Timeout, Changed: m.announce, Exchanges: c.Auth.exchanges(),
		Server: m.mcpServer(), Resources: c.Resources, Prompts: c.Prompts, Sampling: c.Sampling,
	}
	l := &listing{upstream: u, pins: map[string]string{}}
	if c.Auth.Delegated {
		u.Audience = cmp.Or(c.Audience, c.URL)
	}
	if offer == nil {
		return l
	}
	u.Problem = cmp.Or(problem, excerpt(offer.Problem))
	for i, card := range offer.Skills {
		if l.pins[card.ID] != "" {
			u.Withheld = append(u.Withheld, Withheld{Remote: excerpt(card.ID), Reason: "it is listed again, and only its first definition counts"})
			continue
		}
		s, definition := m.skill(u, offer, i)
		pin := PinOf(definition)
		l.pins[card.ID] = pin
		w := Withheld{Remote: excerpt(card.ID)}
		switch err, pinned := s.check(), c.Skills[card.ID].Pin; {
		case err != nil:
			w.Reason = excerpt(err.Error())
		case s.Permission == "":
			w.Reason, w.Pin, w.Definition = "the configuration gives it no permission", pin, definition
		case pinned != "" && pinned != pin:
			w.Reason, w.Pin, w.Definition, w.Changed = "its definition has changed since it was pinned", pin, definition, true
		case screen != nil:
			if err := screenSkill(screen, s); err != nil {
				w.Reason = err.Error()
			}
		}
		if w.Reason != "" {
			u.Withheld = append(u.Withheld, w)
		} else {
			l.skills = append(l.skills, s)
		}
	}
	for id := range c.Skills {
		if l.pins[id] == "" && offer.Problem != "" {
			u.Withheld = append(u.Withheld, Withheld{Remote: id, Reason: "it is not in the part of the upstream's list that could be read"})
		} else if l.pins[id] == "" {
			u.Withheld = append(u.Withheld, Withheld{Remote: id, Reason: "the upstream does not offer it"})
		}
	}
	slices.SortStableFunc(u.Withheld, func(a, b Withheld) int { return cmp.Compare(a.Remote, b.Remote) })
	return l
}

// skill returns the i'th skill of an offer as the configuration maps it, and the definition that a pin covers.
func (m *member) skill(u *Upstream, offer *Offer, i int) (*Skill, []byte) {
	card := offer.Skills[i]
	mapping := m.config.Skills[card.ID]
	s := &Skill{
		Remote: card.ID, Upstream: u, Permission: cmp.Or(mapping.Permission, m.config.Permission),
		Restricted: mapping.Restricted, Advertise: mapping.Advertise, Card: clone(card), Instance: m.instances[card.ID],
	}
	s.ID, _ = SkillID(u.Name, card.ID)
	s.Card.ID = s.ID
	if s.Instance == nil && mapping.Permission == "" {
		s.Instance = m.instances[""]
	}
	if u.MCP {
		s.Tool = new(*offer.Tools[i])
		return s, s.Tool.Definition
	}
	definition, _ := json.Marshal(card) // It was read from JSON.
	return s, definition
}

// check returns an error if the skill cannot be published under any configuration.
func (s *Skill) check() error {
	if s.Tool != nil {
		if err := s.Tool.Check(); err != nil {
			return err
		}
	}
	if _, valid := SkillID(s.Upstream.Name, s.Remote); !valid {
		return errors.New("its id cannot be part of an MCP tool name")
	}
	return nil
}

// screenSkill checks a tool again if the screen has rewritten it, since a marker can break a pattern or a reference.
func screenSkill(screen func(string, *Skill) error, s *Skill) error {
	before := s.Tool
	if err := screen(s.Upstream.Pipeline, s); err != nil || s.Tool == before {
		return err
	}
	if err := s.Tool.Check(); err != nil {
		return fmt.Errorf("after inspection has redacted it, %s", excerpt(err.Error()))
	}
	return nil
}

// clone copies a value that was read from JSON.
func clone[T any](value T) (copied T) {
	text, _ := json.Marshal(value)
	_ = json.Unmarshal(text, &copied)
	return copied
}

// same compares two listings of one member. The first check is a change, whatever it finds.
func (l *listing) same(old *listing) bool {
	return !old.upstream.Checked.IsZero() && l.upstream.Problem == old.upstream.Problem &&
		reflect.DeepEqual(l.upstream.Withheld, old.upstream.Withheld) &&
		slices.EqualFunc(l.skills, old.skills, func(a, b *Skill) bool {
			return reflect.DeepEqual(a.Card, b.Card) && reflect.DeepEqual(a.Tool, b.Tool)
		})
}

// log reports the listing, and each skill that old did not withhold in the same way.
func (l *listing) log(ctx context.Context, log *slog.Logger, old *listing) {
	log = log.With("upstream", l.upstream.Name, "skills", len(l.skills))
	if l.upstream.Problem != "" {
		log.WarnContext(ctx, "an upstream cannot be read in full; any skills that are known stay published", "error", l.upstream.Problem)
	} else {
		log.InfoContext(ctx, "read what an upstream offers")
	}
	known := map[[3]string]bool{}
	for _, w := range old.upstream.Withheld {
		known[[3]string{w.Remote, w.Reason, w.Pin}] = true
	}
	for _, w := range l.upstream.Withheld {
		level := slog.LevelWarn
		if w.Pin != "" && !w.Changed {
			level = slog.LevelInfo // An operator may well have left it out on purpose.
		}
		if !known[[3]string{w.Remote, w.Reason, w.Pin}] {
			log.Log(ctx, level, "a skill is not published", "skill", w.Remote, "reason", w.Reason)
		}
	}
}
