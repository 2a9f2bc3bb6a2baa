package screen

import (
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/inspect"
)

func TestARedactedDefinitionKeepsEveryOtherByte(t *testing.T) {
	const token = "gh" + "p_qzvjxy77UkycM8qDHkiXi5TCxtWzphTnTRte"
	const definition = `{"name":"t", "z":"<` + token + `>","inputSchema":{"type":"object","maximum":9223372036854775807,"a":1.50}}`
	tool, err := upstream.ParseTool([]byte(definition))
	if err != nil {
		t.Fatal(err)
	}
	pipeline, err := inspect.Compile(inspect.Default(), inspect.Options{})
	if err != nil {
		t.Fatal(err)
	}
	skill := &upstream.Skill{ID: "u_t", Card: a2a.AgentSkill{ID: "u_t"}, Tool: tool}
	said, _ := describe(skill)
	passed, _ := pipeline.JSON(t.Context(), said, inspect.Handling{})
	if err := setDescription(skill, passed); err != nil || string(skill.Tool.Definition) != strings.Replace(definition, token, inspect.Redact(token), 1) {
		t.Errorf("got %s and %v", skill.Tool.Definition, err)
	}
}
