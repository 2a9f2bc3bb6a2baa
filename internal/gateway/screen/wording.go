package screen

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/inspect"
)

// maxListed is how many findings a refusal or a notice names.
const maxListed = 5

// refuseSending is the refusal of a call or a message, as what says, that was blocked on its way to an upstream.
func refuseSending(what string, report inspect.Report) *pdpv1.Refusal {
	refusal := blocked("Inspection blocked the " + what + ", and nothing was sent: " + describeFindings(report, inspect.ActionBlock) + ".")
	switch {
	case hasKind(report, inspect.KindFailed):
		refusal.Status = http.StatusServiceUnavailable
		refusal.Detail += " Try again later."
	case hasKind(report, inspect.KindMarker):
		refusal.Detail += " The marker stands for a value that was hidden from you, and sending it would put it in that value's place." +
			" Leave that part out, for example by editing only the lines that you mean to change."
	default:
		refusal.Detail += " Send it again without that."
	}
	return refusal
}

// refuseAnswer never says to try again, since the upstream has already acted on the request.
func refuseAnswer(report inspect.Report) *pdpv1.Refusal {
	return blocked("The upstream answered, but inspection blocked its answer: " + describeFindings(report, inspect.ActionBlock) + ".")
}

func blocked(detail string) *pdpv1.Refusal {
	return &pdpv1.Refusal{Type: authorize.ProblemPrefix + "blocked", Title: "Blocked by inspection", Status: http.StatusForbidden, Detail: detail}
}

// answerNotice tells a caller what was redacted from an upstream's answer. It is empty if nothing was.
func answerNotice(report inspect.Report) string {
	if !report.Redacted() {
		return ""
	}
	return "Inspection redacted part of this answer: " + describeFindings(report, inspect.ActionRedact) +
		". What stands there now is not the real value, so do not send it back or write it anywhere."
}

// messageNotice tells a sender what was redacted from its message. It is empty if nothing was.
func messageNotice(report inspect.Report) string {
	if !report.Redacted() {
		return ""
	}
	return "Inspection redacted part of your message before it was sent: " + describeFindings(report, inspect.ActionRedact) + "."
}

// describeFindings lists the kind and place of each finding that has this action.
func describeFindings(report inspect.Report, action inspect.Action) string {
	var items []string
	more := false
	for _, f := range report.Findings {
		item := fmt.Sprintf("%s (%s)", f.Detector, f.Kind)
		switch f.Kind {
		case inspect.KindFailed:
			item, f.Place = "a detector failed", ""
		case inspect.KindNotInspected:
			item = "a file that is not text"
		case inspect.KindMarker:
			item = "a redaction marker"
		}
		if f.Place != "" && f.Kind != inspect.KindMore {
			item += " at " + f.Place
		}
		switch {
		case f.Action != action || slices.Contains(items, item):
		case len(items) == maxListed:
			more = true
		default:
			items = append(items, item)
		}
	}
	if more {
		items = append(items, "and more")
	}
	return strings.Join(items, ", ")
}

func hasKind(report inspect.Report, kind string) bool {
	return slices.ContainsFunc(report.Findings, func(f inspect.Finding) bool { return f.Kind == kind && f.Action == inspect.ActionBlock })
}
