package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"maps"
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
	// withheld says, for each mapped id that is not published, why not.
	withheld map[string]string
}

// list maps an offer, which may be nil, to what is published.
func (m *member) list(offer *Offer, checked time.Time, problem string, screen func(string, *Skill) error) *listing {
	c := &m.config
	l := &listing{withheld: map[string]string{}, upstream: &Upstream{
		Name: c.Name, MCP: c.MCP, Pipeline: cmp.Or(c.Pipeline, DefaultPipeline), Agent: m.source, Checked: checked, Problem: problem,
		Unread: offer == nil, Timeout: c.Timeout, Changed: m.announce,
	}}
	if c.Auth.Delegated {
		l.upstream.Audience = cmp.Or(c.Audience, c.URL)
	}
	if offer == nil {
		return l
	}
	seen := map[string]bool{}
	for i, card := range offer.Skills {
		mapping := c.Skills[card.ID]
		id, valid := SkillID(c.Name, card.ID)
		s := &Skill{
			ID: id, Remote: card.ID, Upstream: l.upstream, Permission: cmp.Or(mapping.Permission, c.Permission),
			Restricted: mapping.Restricted, Advertise: mapping.Advertise, Card: clone(card), Instance: m.instances[card.ID],
		}
		if s.Permission == "" || seen[s.Remote] {
			continue
		}
		seen[s.Remote], s.Card.ID = true, id
		if s.Instance == nil && mapping.Permission == "" {
			s.Instance = m.instances[""]
		}
		if c.MCP {
			s.Tool = new(*offer.Tools[i])
		}
		if !valid {
			l.withheld[excerpt(s.Remote)] = "its id cannot be part of an MCP tool name"
		} else if screen == nil {
			l.skills = append(l.skills, s)
		} else if err := screen(l.upstream.Pipeline, s); err != nil {
			l.withheld[excerpt(s.Remote)] = err.Error()
		} else {
			l.skills = append(l.skills, s)
		}
	}
	for id := range c.Skills {
		if !seen[id] {
			l.withheld[id] = "the upstream does not offer it"
		}
	}
	return l
}

// clone copies a value that was read from JSON.
func clone[T any](value T) (copied T) {
	text, _ := json.Marshal(value)
	_ = json.Unmarshal(text, &copied)
	return copied
}

// same compares two listings of one member. The first check is a change, whatever it finds.
func (l *listing) same(old *listing) bool {
	return !old.upstream.Checked.IsZero() && l.upstream.Problem == old.upstream.Problem && maps.Equal(l.withheld, old.withheld) &&
		slices.EqualFunc(l.skills, old.skills, func(a, b *Skill) bool {
			return reflect.DeepEqual(a.Card, b.Card) && reflect.DeepEqual(a.Tool, b.Tool)
		})
}

func (l *listing) log(ctx context.Context, log *slog.Logger) {
	log = log.With("upstream", l.upstream.Name, "skills", len(l.skills))
	if l.upstream.Problem != "" {
		log.WarnContext(ctx, "an upstream cannot be read; any skills that are known stay published", "error", l.upstream.Problem)
		return
	}
	log.InfoContext(ctx, "read what an upstream offers")
	for id, why := range l.withheld {
		log.WarnContext(ctx, "a skill is not published", "skill", id, "reason", why)
	}
}
