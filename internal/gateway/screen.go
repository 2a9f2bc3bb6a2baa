package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/inspect"
)

// Screen returns an upstream.Options.Screen that inspects all that a skill or tool says of itself. Findings are recorded
// when they change, not at each refresh.
func Screen(ctx context.Context, service *authorize.Service, trail *audit.Trail) func(string, *upstream.Skill) error {
	var recorded sync.Map
	return func(name string, skill *upstream.Skill) error {
		pipeline := service.Pipeline(name)
		if pipeline == nil {
			return fmt.Errorf("the pipeline %s is no longer configured", name)
		}
		if holdsSecret(skill.Remote) {
			return errors.New("its id holds a secret")
		}
		said := description{Skill: &skill.Card}
		if skill.Tool != nil {
			said.Tool = json.RawMessage(skill.Tool.Definition)
		}
		passed, report := pipeline.Value(ctx, plain(said), inspect.Handling{})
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
		return describe(skill, passed, report)
	}
}

type description struct {
	Skill *a2a.AgentSkill `json:"skill"`
	Tool  json.RawMessage `json:"tool,omitempty"`
}

// describe gives a skill the description that has passed.
func describe(skill *upstream.Skill, passed any, report inspect.Report) error {
	if report.Blocked {
		return errors.Join(errors.New("inspection blocked its description: "+obstacles(report)), report.Err)
	}
	if !redacts(report) {
		return nil
	}
	var clean description
	text, _ := json.Marshal(passed) // It came from JSON.
	err := json.Unmarshal(text, &clean)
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
