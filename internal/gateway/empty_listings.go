package gateway

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/listings"
)

const (
	// A replica remembers this many callers whose list was empty, in one tenant and in all.
	maxEmptyPerTenant, maxEmpty = 20, 500
	// maxEmptyLogs is how many empty listings a replica logs in a minute.
	maxEmptyLogs = 30
	// maxEmptyReasons bounds the reasons that are kept for one listing.
	maxEmptyReasons = 8
)

// NoteEmptyListing tells operators, in the log and the status, why a caller was shown no skill. The caller is not told.
func (g *Gateway) NoteEmptyListing(ctx context.Context, token *identity.Token) {
	reasons := g.whyEmpty(ctx, token)
	if len(reasons) > maxEmptyReasons {
		reasons = append(reasons[:maxEmptyReasons:maxEmptyReasons], fmt.Sprintf("There are %d more reasons.", len(reasons)-maxEmptyReasons))
	}
	listing := &pdpv1.EmptyListing{
		Tenant: token.Subject.GetTenant(), Subject: token.Subject.GetId(), Actor: token.Actor.GetId(),
		ListedAt: timestamppb.New(g.config.Now()), Reasons: reasons,
	}
	if g.empty.add(listing) {
		g.config.Log.WarnContext(ctx, "a caller was shown no tools",
			"tenant", listing.GetTenant(), "subject", listing.GetSubject(), "actor", listing.GetActor(), "reasons", reasons)
	}
}

// whyEmpty returns the reasons why this caller is shown no published skill, and then why other skills are not published.
func (g *Gateway) whyEmpty(ctx context.Context, token *identity.Token) []string {
	catalogue, p := g.config.Catalogue(), g.config.Service.Policy()
	if len(catalogue.Upstreams) == 0 {
		return []string{"The gateway has no upstreams."}
	}
	if gate := g.config.Permission; gate != "" {
		if closed := listings.Obstacles(ctx, g.config.Service, identity.Gateway(token), []string{gate}); closed != nil {
			return append([]string{"Every call needs the gateway's own permission, " + gate + "."}, closed...)
		}
	}
	var permissions []string
	hidden := 0
	for _, s := range catalogue.Skills {
		if s.Advertise != nil && !*s.Advertise && p.Permission(s.Permission) != nil {
			hidden++
		} else {
			permissions = append(permissions, s.Permission)
		}
	}
	slices.Sort(permissions)
	reasons := listings.Obstacles(ctx, g.config.Service, identity.Gateway(token), slices.Compact(permissions))
	if hidden > 0 {
		reasons = append(reasons, fmt.Sprintf("The configuration hides %d of the tools with `advertise: false`.", hidden))
	}
	for _, name := range slices.Sorted(maps.Keys(catalogue.Upstreams)) {
		switch u := catalogue.Upstreams[name]; {
		case u.Unread && u.Problem == "":
			reasons = append(reasons, "The upstream "+name+" has not been read yet.")
		case u.Problem != "":
			reasons = append(reasons, "The upstream "+name+" could not be read: "+u.Problem+".")
		case len(u.Withheld) > 0:
			// A tool that has changed is the likeliest surprise.
			example := u.Withheld[max(0, slices.IndexFunc(u.Withheld, func(w upstream.Withheld) bool { return w.Changed }))]
			reasons = append(reasons, fmt.Sprintf("The gateway withholds %d of the tools of %s, such as %s: %s.",
				len(u.Withheld), name, example.Remote, example.Reason))
		}
	}
	if reasons == nil {
		return []string{"The upstreams offer nothing."}
	}
	return reasons
}

// emptyListings has each caller's latest empty listing. The zero value is ready to use.
type emptyListings struct {
	mu sync.Mutex
	// recent is ordered latest first.
	recent []emptyListing
	// logged counts the listings that were logged in the minute that began at minute.
	minute time.Time
	logged int
}

type emptyListing struct {
	listing *pdpv1.EmptyListing
	// loggedAt is when these reasons were last logged for this caller.
	loggedAt time.Time
}

// add keeps a listing, and reports whether it should be logged.
func (e *emptyListings) add(listing *pdpv1.EmptyListing) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	now, next, inTenant := listing.GetListedAt().AsTime(), emptyListing{listing: listing}, 1
	e.recent = slices.DeleteFunc(e.recent, func(old emptyListing) bool {
		if old.listing.GetTenant() != listing.GetTenant() {
			return false
		}
		if old.listing.GetSubject() == listing.GetSubject() && old.listing.GetActor() == listing.GetActor() {
			if slices.Equal(old.listing.GetReasons(), listing.GetReasons()) {
				next.loggedAt = old.loggedAt
			}
			return true
		}
		inTenant++
		return inTenant > maxEmptyPerTenant
	})
	if now.Sub(e.minute) >= time.Minute {
		e.minute, e.logged = now, 0
	}
	due := now.Sub(next.loggedAt) >= time.Minute && e.logged < maxEmptyLogs
	if due {
		next.loggedAt = now
		e.logged++
	}
	e.recent = slices.Insert(e.recent[:min(len(e.recent), maxEmpty-1)], 0, next)
	return due
}

func (e *emptyListings) visibleTo(operator *identity.Caller) (visible []*pdpv1.EmptyListing) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, kept := range e.recent {
		if operator.Reaches(kept.listing.GetTenant()) {
			visible = append(visible, kept.listing)
		}
	}
	return visible
}
