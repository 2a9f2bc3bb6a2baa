package console

import (
	"fmt"
	"html/template"
	"net/url"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/types/known/timestamppb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit/report"
	"github.com/agentpdp/agentpdp/internal/gateway"
	"github.com/agentpdp/agentpdp/internal/identity"
)

func (c *Console) functions() template.FuncMap {
	return template.FuncMap{
		"root": func() string { return c.root },
		"q":    quote, "text": quoteText, "layOut": layOut, "number": number, "segment": url.PathEscape,
		"count":   func(n uint64) string { return humanize.Comma(int64(n)) },
		"short":   func(id string) string { return id[:min(len(id), 12)] },
		"percent": func(part, whole float64) string { return fmt.Sprintf("%.1f%%", min(100*part/max(whole, 1e-9), 100)) },
		"list":    func(items ...any) []any { return items },
		"ago":     c.ago, "at": at, "action": c.action, "badge": badge,
		"state": stateName, "taskState": gateway.StateName, "outcome": report.OutcomeName,
		"kind": report.KindName, "result": report.Result, "reason": report.Words,
		"approvalPath": approvalPath, "recordPath": recordPath, "preview": preview, "callSections": callSections,
		"gatewayKey": func() string { return identity.GatewayKey },
	}
}

// action returns what the policy's author calls a permission, or nothing.
func (c *Console) action(permission string) string {
	if p := c.service.Policy().Permission(permission); p != nil {
		return p.Description
	}
	return ""
}

func timeOf(when any) time.Time {
	if stamp, ok := when.(*timestamppb.Timestamp); ok {
		return stamp.AsTime()
	}
	t, _ := when.(time.Time)
	return t.UTC()
}

const fullTime = "2 Jan 2006, 15:04:05 UTC"

// at shows a time or a timestamp in full.
func at(when any) template.HTML { return timeElement(timeOf(when), timeOf(when).Format(fullTime)) }

// ago shows how far off a time is, as "in 5 minutes" or "2 hours ago".
func (c *Console) ago(when any) template.HTML {
	t, now := timeOf(when), c.config.Now()
	text := strings.TrimSpace(humanize.RelTime(t, now, "ago", ""))
	switch gap := t.Sub(now); {
	case gap > time.Minute:
		text = "in " + text
	case gap > time.Second:
		text = "in under a minute"
	case gap > -time.Minute:
		text = "just now"
	}
	return timeElement(t, text)
}

func timeElement(t time.Time, text string) template.HTML {
	return template.HTML(`<time datetime="` + t.Format(time.RFC3339) + `" title="` + t.Format(fullTime) + `">` + text + "</time>")
}

func stateName(state pdpv1.ApprovalState) string {
	return strings.ToLower(strings.TrimPrefix(state.String(), "APPROVAL_STATE_"))
}

// label is a state or an outcome in plain words, with the tone that colours it.
type label struct{ Text, Tone string }

var labels = map[string]label{
	"granted": {"Granted", "good"}, "denied": {"Denied", "bad"}, "approval_required": {"Needs approval", "wait"},
	"pending": {"Waiting", "wait"}, "approved": {"Approved", "good"}, "rejected": {"Rejected", "bad"}, "used": {"Approved and used", "good"},
	"requested": {"Approval asked", "wait"}, "signed": {"Signed", "good"}, "succeeded": {"Succeeded", "good"}, "failed": {"Failed", "bad"},
	"revoked": {"Revoked", "bad"}, "lost": {"Records lost", "bad"}, "completed": {"Completed", "good"}, "working": {"Working", "info"},
	"auth_required": {"Needs approval", "wait"}, "input_required": {"Needs input", "wait"}, "canceled": {"Cancelled", "plain"},
}

// badge words a name that may have a note after it, as in "granted (dry run)". A note marks an outcome that had no effect.
func badge(name string) label {
	name, note, noted := strings.Cut(name, " ")
	l, known := labels[name]
	if !known {
		l = label{capital(strings.ReplaceAll(name, "_", " ")), "plain"}
	}
	if noted {
		return label{l.Text + " " + note, "plain"}
	}
	return l
}

// delegation is a person, and the agents through which their work passed, in order.
type delegation struct {
	Person string
	Agents []string
}

func approvalPath(a *pdpv1.Approval) delegation {
	return pathOf(a.GetSubject(), a.GetChain(), a.GetActor())
}

func recordPath(r *pdpv1.AuditRecord) delegation {
	var earlier []*pdpv1.Actor
	for _, hop := range r.GetDelegation().GetChain() {
		earlier = append(earlier, hop.GetActor())
	}
	return pathOf(r.GetSubject(), earlier, r.GetActor())
}

func pathOf(subject *pdpv1.Subject, earlier []*pdpv1.Actor, actor *pdpv1.Actor) delegation {
	d := delegation{Person: subject.GetId()}
	for _, agent := range earlier {
		d.Agents = append(d.Agents, agent.GetId())
	}
	if actor != nil {
		d.Agents = append(d.Agents, actor.GetId())
	}
	return d
}
