package config

import (
	"cmp"

	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

func (r *reader) skills(entry *yamldoc.Node, c *upstream.Config) map[string]upstream.Mapping {
	dispatches := r.Bool(entry.Get("dispatches_on_skill")) || c.MCP
	fields := r.Entries(entry.Get("skills"))
	if len(fields) == 0 {
		return nil
	}
	skills := make(map[string]upstream.Mapping, len(fields))
	for _, f := range fields {
		if _, ok := upstream.SkillID(c.Name, f.Name); !ok && upstream.ValidName(c.Name) {
			r.Errorf(f.Pos, "<upstream>_<id> must be a valid MCP tool name: up to 128 letters, digits, _, - and .")
		}
		skill := r.Keys(f.Value, "a skill", "permission", "restricted", "advertise", "data", "pin")
		if c.Permission == "" {
			r.Require(f.Value, "a skill of an upstream with no permission of its own", "permission")
		}
		if own := cmp.Or(skill.Get("permission"), skill.Get("data")); own != nil && !dispatches {
			r.Errorf(own.Pos, "an agent that reads free text does what the text says, whichever skill is named; give the upstream "+
				"one permission, or set `dispatches_on_skill: true` if it runs only the named skill")
		}
		m := upstream.Mapping{
			Permission: r.onePermission(skill.Get("permission")),
			Restricted: r.Bool(skill.Get("restricted")),
			Data:       r.instanceData(skill.Get("data")),
			Pin:        r.String(skill.Get("pin")),
		}
		if m.Pin != "" && !upstream.ValidPin(m.Pin) {
			r.Errorf(skill.Get("pin").Pos, "expected sha256: and 64 hexadecimal digits, as `pdp gateway add` and `pdp gateway review` print them")
		}
		if n := skill.Get("advertise"); n != nil {
			m.Advertise = new(r.Bool(n))
		}
		skills[f.Name] = m
	}
	return skills
}

func (r *reader) instanceData(n *yamldoc.Node) map[string]string {
	if n == nil {
		return nil
	}
	data := map[string]string{}
	for _, f := range r.Entries(n) {
		data[f.Name] = r.String(f.Value)
		if err := upstream.CheckData(data[f.Name]); err != nil && data[f.Name] != "" {
			r.Errorf(f.Value.Pos, "%v", err)
		}
	}
	return data
}
