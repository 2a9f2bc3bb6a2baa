package webhooks

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/approvals"
	"github.com/agentpdp/agentpdp/internal/visible"
)

// longestValue is in characters. Escaping makes five of one at most, and Slack allows a field 2,000.
const longestValue = 300

var (
	// slackEscape escapes the characters with which Slack writes a mention or a link.
	slackEscape = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace
	// linkStart matches what a client might make a link of, even in plain text.
	linkStart = regexp.MustCompile(`(?i)://|\bwww\.`)
)

type object = map[string]any

// slackBody words an event for an incoming webhook. Only fixed words and the approval's URL are where Slack reads
// markup; the rest is in plain_text fields, of which a section may have ten.
func slackBody(change approvals.Change, _ time.Time, a *pdpv1.Approval) ([]byte, error) {
	var fields []object
	add := func(label string, values ...string) {
		if value := strings.Join(values, ", "); value != "" {
			fields = append(fields, object{"type": "plain_text", "emoji": false, "text": label + ": " + inert(value)})
		}
	}
	var chain, rules []string
	for _, agent := range a.GetChain() {
		chain = append(chain, agent.GetId())
	}
	for _, r := range a.GetRequirements() {
		rules = append(rules, fmt.Sprintf("%s (%d of %d)", cmp.Or(r.GetMessage(), r.GetRule()), r.GetApproved(), r.GetQuorum()))
	}
	add("Permission", a.GetPermission())
	add("For", a.GetSubject().GetId())
	add("Tenant", a.GetSubject().GetTenant())
	add("Agent", a.GetActor().GetId())
	add("Through", chain...)
	add("Needs", rules...)
	judged := change == approvals.ChangeSigned || change == approvals.ChangeApproved || change == approvals.ChangeRejected
	if verdicts := a.GetVerdicts(); judged && len(verdicts) > 0 {
		add("Verdict by", verdicts[len(verdicts)-1].GetApprover())
		add("Comment", verdicts[len(verdicts)-1].GetComment())
	}
	if a.GetEndedAt() == nil {
		add("Expires", a.GetExpiresAt().AsTime().Format("2006-01-02 15:04 UTC"))
	}

	title := headline(change)
	link := slackEscape(strings.ReplaceAll(a.GetUrl(), "|", "%7C"))
	return json.Marshal(object{
		"text": title, "unfurl_links": false, "unfurl_media": false,
		"blocks": []object{
			{"type": "section", "text": object{"type": "mrkdwn", "verbatim": true, "text": "*" + title + "*\n<" + link + "|Open the approval>"}},
			{"type": "section", "fields": fields},
		},
	})
}

func headline(change approvals.Change) string {
	switch change {
	case approvals.ChangeRequested:
		return "A request is waiting for approval"
	case approvals.ChangeSigned:
		return "A request needs more approvers"
	case approvals.ChangeUsed:
		return "An approved request was used"
	case approvals.ChangeExpired:
		return "A request expired"
	default:
		return "A request was " + string(change)
	}
}

// inert returns someone's text as one short line in which Slack finds nothing to act on.
func inert(text string) string {
	text = linkStart.ReplaceAllStringFunc(visible.Line(text), strings.NewReplacer(":", "[:]", ".", "[.]").Replace)
	if runes := []rune(text); len(runes) > longestValue {
		text = string(runes[:longestValue]) + "…"
	}
	return slackEscape(text)
}
