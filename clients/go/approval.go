package pdp

import (
	"context"
	"errors"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/cenkalti/backoff/v7"
	"google.golang.org/protobuf/types/known/durationpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
)

// pollWait is under the idle timeout of common proxies.
const pollWait = 25 * time.Second

var errPending = errors.New("the approval is pending")

// WaitForApproval returns once the approval is approved, or with an [*ApprovalEndedError] once it never will be. It
// outlasts restarts and outages of the PDP, so only ctx bounds it.
//
// Being approved permits nothing yet: load the instance again and call [Client.Assert] with the token.
func (c *Client) WaitForApproval(ctx context.Context, token string) (*Approval, error) {
	approval, err := retry(ctx, func() (*Approval, error) { return c.poll(ctx, token) }, backoff.WithMaxElapsedTime(0))
	if err != nil {
		return nil, err
	}
	if approval.GetState() != pdpv1.ApprovalState_APPROVAL_STATE_APPROVED {
		return nil, &ApprovalEndedError{Approval: approval}
	}
	return approval, nil
}

// CancelApproval withdraws an approval that is pending, or approved and not yet spent.
func (c *Client) CancelApproval(ctx context.Context, token string) error {
	_, err := call(ctx, c, c.Approvals.CancelApproval, &pdpv1.CancelApprovalRequest{Token: token})
	return err
}

// poll waits once for the approval to stop being pending. Its error tells retry whether, and how soon, to poll again.
func (c *Client) poll(ctx context.Context, token string) (*Approval, error) {
	attempt, cancel := context.WithTimeout(ctx, pollWait+c.timeout)
	defer cancel()
	start := time.Now()
	res, err := c.Approvals.GetApproval(attempt, &pdpv1.GetApprovalRequest{Token: token, Wait: durationpb.New(pollWait)})
	code := connect.CodeOf(err)
	switch {
	case err != nil && (unavailable(err) || code == connect.CodeDeadlineExceeded || code == connect.CodeCanceled):
		return nil, err
	case err != nil:
		return nil, backoff.Permanent(err)
	case res.GetApproval().GetState() != pdpv1.ApprovalState_APPROVAL_STATE_PENDING:
		return res.GetApproval(), nil
	case time.Since(start) < time.Second:
		// A PDP that is stopping answers at once; without a pause this would spin.
		return nil, errPending
	default:
		return nil, backoff.RetryAfter(0, errPending)
	}
}
