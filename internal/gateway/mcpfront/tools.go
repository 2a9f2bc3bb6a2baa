package mcpfront

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
)

// A page of tools/list ends at whichever of these comes first. Pages are large because some clients read only the first.
const (
	toolsInPage = 1000
	bytesInPage = 2 << 20
)

// listTools answers with a page of the tools that the caller is shown. A cursor is the name of the last tool given.
func (r *request) listTools() {
	skills, err := r.front.edge.Listed(r.ctx, r.token)
	if err != nil {
		r.refuseFor(err)
		return
	}
	start, found := slices.BinarySearchFunc(skills, r.params.Text("cursor"), func(s *upstream.Skill, id string) int { return strings.Compare(s.ID, id) })
	if found {
		start++
	}
	var page []jsontext.Value
	var result mcpwire.Object
	for i, size := start, 0; i < len(skills); i++ {
		if len(page) == toolsInPage || size >= bytesInPage {
			result = result.With("nextCursor", mcpwire.JSON(skills[i-1].ID))
			break
		}
		tool := describe(skills[i])
		page, size = append(page, tool), size+len(tool)
	}
	r.succeed(r.markPrivate(result.With("tools", mcpwire.Array(page))))
}

// describe returns a skill as a tool. An upstream's own tool changes only its name.
func describe(skill *upstream.Skill) jsontext.Value {
	if skill.Tool == nil {
		return describeSkill(skill)
	}
	tool, _ := mcpwire.ParseObject(skill.Tool.Definition) // A tool that cannot be read is not published.
	return tool.With("name", mcpwire.JSON(skill.ID)).JSON()
}

// callTool answers with a protocol error only for a tool that does not exist. A model can act on a result.
func (r *request) callTool() {
	name := r.params.Text("name")
	skill, err := r.front.edge.Gateway.Skill(name)
	if err != nil {
		r.refuseFor(err)
		return
	}
	if skill == nil {
		r.fail(mcpwire.Errorf(mcpwire.CodeInvalidParams, "unknown tool %.200q", name))
		return
	}
	if refusal := r.front.edge.Challenge(r.ctx, r.token, name); refusal != nil {
		r.front.refuse(r.reply.w, refusal)
		return
	}
	if skill.Tool == nil {
		r.callSkill(skill)
		return
	}
	r.forward(&call{
		upstream: skill.Upstream, skill: skill, permission: skill.Permission,
		params: r.params.Only("name", "arguments", "_meta").With("name", mcpwire.JSON(skill.Remote)),
	})
}
