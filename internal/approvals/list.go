package approvals

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/store"
)

const (
	defaultPageSize = 50
	// A page ends early once this many approvals have been looked at, or this many bytes of their values read.
	maxScanned   = 5000
	maxPageBytes = 2 << 20
)

// List returns a page of the approvals that the viewer may see, newest first.
func (s *Service) List(ctx context.Context, v *Viewer, req *pdpv1.ListApprovalsRequest) (*pdpv1.ListApprovalsResponse, error) {
	cursor := req.GetPageToken()
	p := page{Service: s, viewer: v, state: req.GetState(), size: cmp.Or(int(req.GetPageSize()), defaultPageSize), cursor: cursor}
	for scanned := 0; scanned < maxScanned && !p.full; {
		// Reading one extra entry shows whether there is a next page. Each round that does not fill the page reads more.
		want := min(p.size-len(p.approvals)+1+scanned, 1001)
		members, err := p.next(ctx, want)
		if err == nil {
			err = p.addVisible(ctx, members)
		}
		if err != nil {
			return nil, err
		}
		if len(members) == 0 || len(members) < want && p.cursor == members[len(members)-1] {
			return &pdpv1.ListApprovalsResponse{Approvals: p.approvals}, nil
		}
		scanned += len(members)
	}
	return &pdpv1.ListApprovalsResponse{Approvals: p.approvals, NextPageToken: p.cursor}, nil
}

type page struct {
	*Service
	viewer *Viewer
	state  State
	size   int

	approvals []*pdpv1.Approval
	// cursor is the last index entry handled, and full says that the next one did not fit on the page.
	cursor string
	full   bool
	bytes  int
}

// next returns the newest index entries before the cursor, from every index that may list an approval for the viewer.
func (p *page) next(ctx context.Context, limit int) ([]string, error) {
	states := []State{p.state}
	switch p.state {
	case pdpv1.ApprovalState_APPROVAL_STATE_UNSPECIFIED:
		states = []State{Pending, Rejected, Used, Cancelled, Expired}
	case Expired:
		states = []State{Pending, Expired} // Until it is swept, an expired approval is among the live ones.
	}
	var ranges []store.Range
	for _, a := range p.viewer.audiences() {
		for _, state := range states {
			ranges = append(ranges, store.Range{Index: a.index(state), Before: p.cursor, Reverse: true, Limit: limit})
		}
	}
	if len(ranges) == 0 {
		return nil, nil
	}
	lists, err := p.Store.Members(ctx, store.State, ranges...)
	if err != nil {
		return nil, fmt.Errorf("list approvals: %w", err)
	}
	members := slices.Concat(lists...)
	slices.SortFunc(members, func(a, b string) int { return strings.Compare(b, a) })
	members = slices.Compact(members)
	return members[:min(len(members), limit)], nil
}

// addVisible adds to the page the approvals that the viewer may see and that match the filter, until the page is full.
func (p *page) addVisible(ctx context.Context, members []string) error {
	if len(members) == 0 {
		return nil
	}
	records, err := p.read(ctx, tokensOf(members)...)
	if err != nil {
		return err
	}
	now := p.Now()
	var candidates []*Record
	for i, r := range records {
		if p.viewer.mightSee(r) && (p.state == pdpv1.ApprovalState_APPROVAL_STATE_UNSPECIFIED || p.State(r, now) == p.state) {
			if len(p.approvals)+len(candidates) == p.size || p.bytes > 0 && p.bytes+r.Size > maxPageBytes {
				p.full = true
				break
			}
			candidates, p.bytes = append(candidates, r), p.bytes+r.Size
		}
		p.cursor = members[i]
	}
	objects, err := p.readValues(ctx, candidates...)
	if err != nil {
		return err
	}
	for i, r := range candidates {
		if a := p.view(p.viewer, r, objects[i], now); a != nil {
			p.approvals = append(p.approvals, a)
		} else if p.bytes < maxPageBytes/2 {
			p.full = false // An approver condition hid this one, which leaves room for another.
		}
	}
	return nil
}

func tokensOf(members []string) []string {
	tokens := make([]string, len(members))
	for i, member := range members {
		_, tokens[i] = store.Unstamp(member)
	}
	return tokens
}
