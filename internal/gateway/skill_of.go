package gateway

import (
	"context"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/guards/a2awire"
	"github.com/agentpdp/agentpdp/internal/identity"
)

// SkillOf returns the id of the skill that a message is for, or "" if it cannot tell. Send reports any mistake in the message.
func (g *Gateway) SkillOf(ctx context.Context, token *identity.Token, req *a2a.SendMessageRequest) string {
	id, err := a2awire.SkillID(req, "")
	if err != nil || id != "" {
		return id
	}
	if req.Message.TaskID != "" {
		if t, err := g.loadOwnTask(ctx, token, req.Message.TaskID); err == nil {
			return t.Skill
		}
	} else if skills := g.config.Catalogue().Skills; len(skills) == 1 {
		return skills[0].ID
	}
	return ""
}
