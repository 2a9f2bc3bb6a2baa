package approvals

import (
	"slices"
	"time"

	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/store"
)

// Record is a stored approval, without the request's data and arguments. Records are shared once read, so copy one to change
// it.
type Record struct {
	Token   string `json:"token"`
	Binding string `json:"binding"`
	// State is the state at the latest change. Service.State gives the current one.
	State      State  `json:"state"`
	Key        string `json:"key"`
	Tenant     string `json:"tenant,omitempty"`
	Subject    string `json:"subject"`
	Permission string `json:"permission"`
	Instance   string `json:"instance,omitempty"`
	// Agents are earliest first.
	Agents   []Agent   `json:"agents,omitempty"`
	Rules    []Rule    `json:"rules"`
	Verdicts []Verdict `json:"verdicts,omitempty"`
	Created  time.Time `json:"created"`
	Expires  time.Time `json:"expires"`
	Ended    time.Time `json:"ended,omitzero"`
	// Size is the size of the stored request objects, in bytes.
	Size int `json:"size"`

	version store.Version
	// change is the change that writeTx last recorded.
	change Change
}

// Agent is one of the agents in the call.
type Agent struct {
	ID   string `json:"id"`
	Kind string `json:"kind,omitempty"`
}

// Rule is a copy of an approval rule, made when the approval was opened.
type Rule struct {
	ID          string           `json:"id"`
	Fingerprint string           `json:"fingerprint"`
	Message     string           `json:"message,omitempty"`
	Approvers   policy.Approvers `json:"approvers"`
	// Listed are the agents in the call that the rule lists.
	Listed policy.Actors `json:"listed,omitempty"`
}

// Verdict is one person's answer.
type Verdict struct {
	Approver string    `json:"approver"`
	Approves bool      `json:"approves"`
	Comment  string    `json:"comment,omitempty"`
	Time     time.Time `json:"time"`
	// Rules are those under which the person was eligible.
	Rules []string `json:"rules"`
}

const (
	// retention is how long an approval and its values are kept after it ends.
	retention = 7 * 24 * time.Hour
	// dueIndex holds each approval under the time of its expiry or, once it has ended, of its deletion.
	dueIndex = "approvals-due"
)

func recordKey(token string) string { return "approval/" + token }

func valuesKey(token string) string { return "approval-values/" + token }

// bindingKey names the record that points at the latest approval for a binding.
func bindingKey(binding string) string { return "approval-binding/" + binding }

// Actor returns the id of the agent that made the request, or "" if a person made it directly.
func (r *Record) Actor() string {
	if len(r.Agents) == 0 {
		return ""
	}
	return r.Agents[len(r.Agents)-1].ID
}

// RuleIDs returns the ids of the rules that require the approval, in policy order.
func (r *Record) RuleIDs() []string {
	ids := make([]string, len(r.Rules))
	for i, rule := range r.Rules {
		ids[i] = rule.ID
	}
	return ids
}

// pendingIndex holds the pending approvals of one subject and agent, by expiry.
func (r *Record) pendingIndex() string {
	return store.Name("approvals-pending", r.Tenant, r.Subject, r.Actor())
}

// indexEntries returns every index entry that r has in its stored state.
func (r *Record) indexEntries() []store.Member {
	if r == nil {
		return nil
	}
	due := r.Expires
	if !isLive(r.State) {
		due = r.Ended.Add(retention)
	}
	members := []store.Member{{Index: dueIndex, Value: store.Stamp(due) + r.Token}}
	if r.State == Pending {
		members = append(members, store.Member{Index: r.pendingIndex(), Value: store.Stamp(r.Expires) + r.Token})
	}
	for _, a := range r.audiences() {
		members = append(members, store.Member{Index: a.index(r.State), Value: store.Stamp(r.Created) + r.Token})
	}
	return members
}

// coversRules reports whether r was opened under every one of these rules, and none of them has changed since.
func (r *Record) coversRules(rules []*policy.Rule) bool {
	for _, rule := range rules {
		if !slices.ContainsFunc(r.Rules, func(recorded Rule) bool { return recorded.Fingerprint == rule.Fingerprint }) {
			return false
		}
	}
	return true
}

// State returns r's state at a given time. It takes expiry and revoked approvers into account, which the stored state may not.
func (s *Service) State(r *Record, now time.Time) State {
	switch {
	case !isLive(r.State):
		return r.State
	case !now.Before(r.Expires):
		return Expired
	case len(r.Rules) == 0:
		return Pending
	}
	for _, rule := range r.Rules {
		if s.approvalCount(r, rule.ID) < max(rule.Approvers.Quorum, 1) {
			return Pending
		}
	}
	return Approved
}

// Approvers returns the people whose approval counts.
func (s *Service) Approvers(r *Record) []string {
	var people []string
	for _, v := range r.Verdicts {
		if s.isValidApproval(r, v) {
			people = append(people, v.Approver)
		}
	}
	return people
}

func (s *Service) approvalCount(r *Record, rule string) int {
	count := 0
	for _, v := range r.Verdicts {
		if slices.Contains(v.Rules, rule) && s.isValidApproval(r, v) {
			count++
		}
	}
	return count
}

// isValidApproval reports whether a verdict counts towards a quorum. Revoking a person cancels their verdicts on live
// approvals, but not on those that have already ended.
func (s *Service) isValidApproval(r *Record, v Verdict) bool {
	return v.Approves && (!isLive(r.State) || !s.Revoked(r.Tenant, v.Approver))
}
