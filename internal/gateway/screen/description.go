package screen

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/inspect"
	"github.com/agentpdp/agentpdp/internal/inspector"
)

// Descriptions returns an upstream.Options.Screen that inspects all that a skill or tool says of itself. Findings are recorded
// when they change, not at each refresh.
func Descriptions(ctx context.Context, pipelines *inspector.Service, trail *audit.Trail) func(string, *upstream.Skill) error {
	var recorded sync.Map
	return func(name string, skill *upstream.Skill) error {
		pipeline := pipelines.Pipeline(name)
		if pipeline == nil {
			return fmt.Errorf("the pipeline %s is no longer configured", name)
		}
		if holdsSecret(skill.Remote) {
			return errors.New("its id holds a secret")
		}
		said, err := describe(skill)
		if err != nil {
			return err
		}
		passed, report := pipeline.JSON(ctx, said, inspect.Handling{KeepTypes: true})
		if len(report.Findings) == 0 {
			recorded.Delete(skill.ID)
			return nil
		}
		record := audit.Inspection("description", name, report)
		record.Names, record.Permission, record.Caller = []string{skill.ID}, skill.Permission, identity.GatewayKey
		found := fmt.Sprint(slices.Sorted(slices.Values(record.GetFindings())))
		if before, _ := recorded.Load(skill.ID); before != found && trail.Record(record) == nil {
			recorded.Store(skill.ID, found)
		}
		switch {
		case report.Blocked:
			return errors.Join(errors.New("inspection blocked its description: "+describeFindings(report, inspect.ActionBlock)), report.Err)
		case report.Redacted():
			return setDescription(skill, passed)
		}
		return nil
	}
}

// describe returns all that a skill says of itself as one JSON object, with its tool's definition byte for byte.
func describe(skill *upstream.Skill) ([]byte, error) {
	card, err := json.Marshal(skill.Card)
	if skill.Tool == nil {
		return fmt.Appendf(nil, `{"skill":%s}`, card), err
	}
	return fmt.Appendf(nil, `{"skill":%s,"tool":%s}`, card, []byte(skill.Tool.Definition)), err
}

// setDescription gives a skill the redacted form of what describe returned.
func setDescription(skill *upstream.Skill, redacted []byte) error {
	var clean struct {
		Skill *a2a.AgentSkill `json:"skill"`
		Tool  json.RawMessage `json:"tool"`
	}
	err := json.Unmarshal(redacted, &clean)
	tool := skill.Tool
	if err == nil && tool != nil {
		tool, err = upstream.ParseTool([]byte(clean.Tool))
	}
	if err != nil || clean.Skill == nil || clean.Skill.ID != skill.ID || tool != nil && tool.Name != skill.Tool.Name {
		return errors.New("inspection would redact its id, or the form of its description")
	}
	skill.Card, skill.Tool = *clean.Skill, tool
	return nil
}
