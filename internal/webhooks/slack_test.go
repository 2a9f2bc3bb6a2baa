package webhooks

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/approvals"
)

func TestWhatAnyoneWroteStaysTextInSlack(t *testing.T) {
	for written, shown := range map[string]string{
		"<!channel> <@U1> *bold* &amp;":  "&lt;!channel&gt; &lt;@U1&gt; *bold* &amp;amp;",
		"<https://a.example|Approve>":    "&lt;https[:]//a.example|Approve&gt;",
		"see WWW.a.example":              "see WWW[.]a.example",
		"a\nVerdict by: dana\u202e":      `a\nVerdict by: dana\u202e`,
		strings.Repeat("&", 5000):        "&amp;&amp;…",
		strings.Repeat("\U000E0041", 99): `\udb40\udc41`,
	} {
		body, err := slackBody(approvals.ChangeSigned, time.Time{}, &pdpv1.Approval{
			Url: "https://pdp.example.com/a", Permission: written, Subject: &pdpv1.Subject{Id: written, Tenant: written},
			Actor: &pdpv1.Actor{Id: written}, Chain: []*pdpv1.Actor{{Id: written}}, Requirements: []*pdpv1.Requirement{{Message: written}},
			Verdicts: []*pdpv1.GivenVerdict{{Approver: written, Comment: written}},
		})
		type text struct{ Type, Text string }
		var message struct {
			Text   string
			Blocks []struct {
				Text   text
				Fields []text
			}
		}
		if err != nil || json.Unmarshal(body, &message) != nil || len(message.Blocks) != 2 || len(message.Blocks[1].Fields) != 9 {
			t.Fatalf("got %s, %v", body, err)
		}
		if message.Text != "A request needs more approvers" ||
			message.Blocks[0].Text.Text != "*"+message.Text+"*\n<https://pdp.example.com/a|Open the approval>" {
			t.Errorf("the markup is not fixed: %s", body)
		}
		for _, f := range message.Blocks[1].Fields[:8] {
			if f.Type != "plain_text" || !strings.Contains(f.Text, shown) || strings.ContainsAny(f.Text, "<>\n") ||
				utf8.RuneCountInString(f.Text) > 2000 {
				t.Errorf("want %q in %+v", shown, f)
			}
		}
	}
}
