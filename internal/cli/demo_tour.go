package cli

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit/chain"
	"github.com/agentpdp/agentpdp/internal/audit/report"
)

// tour makes real calls to the demo's server and prints their answers. After a failure its steps do nothing.
type tour struct {
	out             io.Writer
	agent, approver *pdp.Client
	steps           int
	err             error
}

func runTour(ctx context.Context, out io.Writer, url, dir string, s *starter) error {
	agent, err := pdp.New(url, s.agentKey)
	if err != nil {
		return err
	}
	defer agent.Close()
	approver, err := pdp.New(url, s.approverKey)
	if err != nil {
		return err
	}
	defer approver.Close()

	t := &tour{out: out, agent: agent, approver: approver}
	t.decide(ctx, "It edits her post.", tourRequest("post.update", "ana"), pdp.Granted)
	t.decide(ctx, "It tries to edit bob's post, and learns what it may do instead.", tourRequest("post.update", "bob"), pdp.Denied)
	publish := tourRequest("post.publish", "ana")
	asked := t.decide(ctx, "It asks to publish her post. She could in person; an agent needs an editor.", publish, pdp.ApprovalRequired)
	publish.ApprovalToken = asked.GetApproval().GetToken()
	t.approve(ctx, "dana, an editor, approves with her own key.", publish.ApprovalToken)
	t.decide(ctx, "It asks again with the approval's token.", publish, pdp.Granted)
	t.decide(ctx, "The token works only once.", publish, pdp.Denied)
	t.step("An auditor exports the record of all this, and verifies it with the public key alone.", func(w io.Writer) error {
		return exportAndVerify(ctx, w, url, s.auditorKey, filepath.Join(dir, "audit.export"))
	})
	return t.err
}

func exportAndVerify(ctx context.Context, w io.Writer, url, key, path string) error {
	auditor, err := pdp.New(url, key)
	if err != nil {
		return err
	}
	defer auditor.Close()
	public, err := ask(ctx, auditor.Audit.GetAuditKeys, &pdpv1.GetAuditKeysRequest{})
	if err != nil {
		return err
	}
	end, err := ask(ctx, auditor.Audit.GetAuditCheckpoint, &pdpv1.GetAuditCheckpointRequest{})
	if err != nil {
		return err
	}
	trust := chain.Trust{Checkpoints: []*pdpv1.AuditCheckpoint{end.GetCheckpoint()}}
	if trust.Keys, err = chain.ParseKeys([]byte(public.GetPem())); err != nil {
		return err
	}
	if _, err := (&export{path: path, format: "chain"}).run(ctx, auditor, nil); err != nil {
		return err
	}
	found, err := (&exportFiles{paths: []string{path}}).verify(trust)
	if err != nil {
		return err
	}
	return printVerified(w, found, trust)
}

func tourRequest(permission, author string) *pdp.Request {
	return &pdp.Request{
		Subject:    &pdp.Subject{Id: "ana", Tenant: "acme", Roles: []string{"member"}},
		Actor:      &pdp.Actor{Id: "writer-bot"},
		Delegation: &pdp.Delegation{Scopes: []string{"post:read", "post:update", "post:publish"}},
		Permission: permission,
		Data:       pdp.MustObject(map[string]any{"id": author + "-1", "orgId": "acme", "authorId": author, "locked": false}),
	}
}

// step prints a numbered title and, indented under it, what do writes.
func (t *tour) step(title string, do func(io.Writer) error) {
	if t.err != nil {
		return
	}
	t.steps++
	var text strings.Builder
	t.err = do(&text)
	fmt.Fprintf(t.out, "\n%d. %s\n", t.steps, title)
	for line := range strings.Lines(text.String()) {
		fmt.Fprint(t.out, "     ", line)
	}
}

func (t *tour) decide(ctx context.Context, title string, req *pdp.Request, want pdpv1.Outcome) (d *pdp.Decision) {
	t.step(title, func(w io.Writer) (err error) {
		if d, err = t.agent.Decide(ctx, req); err != nil {
			return err
		}
		if err = printDecision(w, d); err == nil && d.GetOutcome() != want {
			err = fmt.Errorf("the demo expected the outcome %s", report.OutcomeName(want))
		}
		return err
	})
	return d
}

func (t *tour) approve(ctx context.Context, title, token string) {
	t.step(title, func(w io.Writer) error {
		res, err := ask(ctx, t.approver.Approvals.ResolveApproval,
			&pdpv1.ResolveApprovalRequest{Token: token, Verdict: pdpv1.Verdict_VERDICT_APPROVE})
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(w, "approval  %s\n", withRemark(token, stateName(res.GetApproval().GetState())))
		return err
	})
}
