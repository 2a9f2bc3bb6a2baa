package mcpfront

import (
	"strings"

	"github.com/agentpdp/agentpdp/internal/gateway/mcpclient"
	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
)

// useResource passes on a read of a resource, or a subscription to one.
func (r *request) useResource() {
	if u := r.resourceOwnerOrFail(r.params.Text("uri")); u != nil {
		r.forward(&call{upstream: u, permission: u.Resources, params: r.params.Only("uri", "_meta")})
	}
}

func (r *request) unsubscribe() {
	if u := r.resourceOwnerOrFail(r.params.Text("uri")); u != nil {
		r.forwardAsListing(resources, &call{upstream: u, params: r.params.Only("uri", "_meta")})
	}
}

// resourceOwnerOrFail is resourceOwner, and answers the request if there is no owner.
func (r *request) resourceOwnerOrFail(uri string) *upstream.Upstream {
	u, err := r.resourceOwner(uri)
	switch {
	case err != nil:
		r.refuseFor(err)
	case u == nil:
		r.fail(mcpwire.Errorf(mcpwire.CodeInvalidParams, "the resource %.200q belongs to no upstream that is open to you, or to more than one", uri))
	case r.method == mcpwire.Subscribe && u.Server.Shared():
		r.fail(mcpwire.Errorf(mcpwire.CodeInvalidParams, "the upstream is one process for all callers, so it takes no subscriptions"))
	default:
		return u
	}
	return nil
}

// resourceOwner returns the upstream that a URI belongs to, or nil. URIs are not rewritten, so that the links in a
// tool's result stay as they are. Where several upstreams have resources, their lists tell them apart. The URI itself
// goes to no upstream but its owner.
func (r *request) resourceOwner(uri string) (owner *upstream.Upstream, err error) {
	candidates := r.upstreamsOffering(resources)
	if len(candidates) > 1 {
		candidates, err = r.usableUpstreams(resources, candidates)
	}
	if err != nil || uri == "" {
		return nil, err
	}
	if len(candidates) == 1 {
		return candidates[0], nil
	}
	best := 0
	for _, u := range candidates {
		if fit := r.ownershipScore(u, uri); fit > best {
			owner, best = u, fit
		} else if fit == best {
			owner = nil
		}
	}
	return owner, nil
}

// ownershipScore scores how surely a URI is an upstream's. Listing it scores most, then a template by the length of its fixed
// start, and then having its scheme.
func (r *request) ownershipScore(u *upstream.Upstream, uri string) (best int) {
	r.place.EndTurn()
	ctx := r.asCaller(u)
	scheme, _, _ := strings.Cut(uri, ":")
	for method, field := range map[string]string{"resources/list": "uri", "resources/templates/list": "uriTemplate"} {
		var list *mcpclient.List
		err := u.Server.ForListing(ctx, &r.client, func(session *mcpclient.Session) (err error) {
			list, err = session.List(ctx, &r.client, method, memberOfList(method), mcpclient.Limit{Items: 10_000, Bytes: 8 << 20})
			return err
		})
		if err != nil {
			continue
		}
		for _, item := range list.Items {
			object, _ := mcpwire.ParseObject(item)
			listed := object.Text(field)
			switch fixed, _, isTemplate := strings.Cut(listed, "{"); {
			case listed == uri:
				return 3 + len(uri)
			case isTemplate && fixed != "" && strings.HasPrefix(uri, fixed):
				best = max(best, 2+len(fixed))
			case strings.HasPrefix(listed, scheme+":"):
				best = max(best, 1)
			}
		}
	}
	return best
}
