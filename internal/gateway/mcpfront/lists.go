package mcpfront

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/agentpdp/agentpdp/internal/gateway/mcpclient"
	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
)

// feature is resources or prompts, under the name of its capability.
type feature string

const (
	resources feature = "resources"
	prompts   feature = "prompts"
)

// permission returns the one that an upstream's entry names for the feature, or "" if the feature does not pass.
func (f feature) permission(u *upstream.Upstream) string {
	switch {
	case u == nil || u.Server == nil || !u.Server.Profile().Offers(string(f)):
		return ""
	case f == resources:
		return u.Resources
	default:
		return u.Prompts
	}
}

// upstreamsOffering returns the upstreams that offer a feature and have a permission for it, sorted by name.
func (r *request) upstreamsOffering(f feature) []*upstream.Upstream {
	all := slices.SortedFunc(maps.Values(r.front.edge.Catalogue().Upstreams), func(a, b *upstream.Upstream) int { return cmp.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(all, func(u *upstream.Upstream) bool { return f.permission(u) == "" })
}

// usableUpstreams returns those of the upstreams whose feature the caller could use. As for tools, the listing is audited, and it
// neither asks for an approval nor spends a budget.
func (r *request) usableUpstreams(f feature, upstreams []*upstream.Upstream) ([]*upstream.Upstream, error) {
	names := make([]string, len(upstreams))
	for i, u := range upstreams {
		names[i] = f.permission(u)
	}
	open, err := r.front.edge.Gateway.OpenPermissions(r.ctx, r.token, names)
	return slices.DeleteFunc(slices.Clone(upstreams), func(u *upstream.Upstream) bool { return !open[f.permission(u)] }), err
}

// listCursor says where a list continues: the upstream's name, and that upstream's own cursor.
type listCursor struct {
	Upstream string         `json:"u"`
	Cursor   jsontext.Value `json:"c,omitzero"`
}

func memberOfList(method string) string {
	return map[string]string{"resources/list": "resources", "resources/templates/list": "resourceTemplates", "prompts/list": "prompts"}[method]
}

// listOfUpstreams answers with a page of resources, templates or prompts. A page goes on through the upstreams until
// one of them has more pages. An upstream that fails is logged and left out, so that it does not affect the others.
func (r *request) listOfUpstreams() {
	kind, _, _ := strings.Cut(r.method, "/")
	var from listCursor
	if cursor := r.params.Text("cursor"); cursor != "" && !r.unseal(r.method, cursor, &from) {
		r.fail(mcpwire.Errorf(mcpwire.CodeInvalidParams, "the cursor is not one that the gateway gave for this list"))
		return
	}
	upstreams, err := r.usableUpstreams(feature(kind), r.upstreamsOffering(feature(kind)))
	if err != nil {
		r.refuseFor(err)
		return
	}
	var items []jsontext.Value
	var result mcpwire.Object
	for _, u := range upstreams {
		if u.Name < from.Upstream {
			continue
		}
		var params mcpwire.Object
		if u.Name == from.Upstream && from.Cursor != nil {
			params = params.With("cursor", from.Cursor)
		}
		page, next := r.pageOf(&call{upstream: u, permission: feature(kind).permission(u), params: params})
		items = append(items, page...)
		if next != nil {
			result = result.With("nextCursor", mcpwire.JSON(r.seal(r.method, listCursor{u.Name, next})))
			break
		}
	}
	r.succeed(r.markPrivate(result.With(memberOfList(r.method), mcpwire.Array(items))))
}

// pageOf returns the inspected items on one page of an upstream's list, and the cursor of the next if there is one.
func (r *request) pageOf(c *call) (items []jsontext.Value, next jsontext.Value) {
	member := memberOfList(r.method)
	r.place.EndTurn()
	ctx := r.asCaller(c.upstream)
	var page mcpwire.Object
	err := c.upstream.Server.ForListing(ctx, &r.client, func(session *mcpclient.Session) (err error) {
		page, err = session.Call(ctx, &r.client, mcpclient.Request{Method: r.method, Params: c.params})
		return err
	})
	if err != nil {
		r.upstreamFailure(c, err)
		return nil, nil
	}
	if cursor := page.Text("nextCursor"); cursor != "" && cursor != c.params.Text("cursor") {
		next = page.Get("nextCursor")
	}
	page, _ = r.inspectIncoming(c, "list", page.Only(member).JSON()) // A page that is blocked has no items.
	listed, _ := mcpwire.ParseArray(page.Get(member))
	for _, item := range listed {
		// One item that a client cannot read would cost it the whole list.
		object, _ := mcpwire.ParseObject(item)
		if name := object.Text("name"); member == "prompts" && name != "" {
			items = append(items, object.With("name", mcpwire.JSON(c.upstream.Name+"_"+name)).JSON())
		} else if object.Get("name").Kind() == '"' && cmp.Or(object.Text("uri"), object.Text("uriTemplate")) != "" {
			items = append(items, item)
		}
	}
	return items, next
}

// promptOwner returns the upstream behind a prompt's published name, and that upstream's own name for it. It answers
// the request if there is none.
func (r *request) promptOwner(published string) (u *upstream.Upstream, name string) {
	owner, name, _ := strings.Cut(published, "_")
	u = r.front.edge.Catalogue().Upstreams[owner]
	if name == "" || prompts.permission(u) == "" {
		r.fail(mcpwire.Errorf(mcpwire.CodeInvalidParams, "unknown prompt %.200q", published))
		return nil, ""
	}
	return u, name
}

func (r *request) getPrompt() {
	if u, name := r.promptOwner(r.params.Text("name")); u != nil {
		r.forward(&call{upstream: u, permission: u.Prompts, params: r.params.Only("name", "arguments", "_meta").With("name", mcpwire.JSON(name))})
	}
}

// complete passes on a request to complete an argument of a prompt or of a resource template. Clients send one for each
// keystroke, so it is allowed as a list is.
func (r *request) complete() {
	var u *upstream.Upstream
	f, ref := resources, r.params.Object("ref")
	if ref.Text("type") == "ref/prompt" {
		var name string
		u, name = r.promptOwner(ref.Text("name"))
		f, ref = prompts, ref.Only("type").With("name", mcpwire.JSON(name))
	} else {
		u = r.resourceOwnerOrFail(ref.Text("uri"))
		ref = ref.Only("uri").With("type", jsontext.Value(`"ref/resource"`))
	}
	if u != nil {
		r.forwardAsListing(f, &call{upstream: u, params: r.params.Only("ref", "argument", "context", "_meta").With("ref", ref.JSON())})
	}
}

// forwardAsListing forwards a request that needs no decision of its own, if the caller could use the feature.
func (r *request) forwardAsListing(f feature, c *call) {
	c.permission = f.permission(c.upstream)
	usable, err := r.usableUpstreams(f, []*upstream.Upstream{c.upstream})
	switch {
	case err != nil:
		r.refuseFor(err)
	case len(usable) == 0:
		r.fail(mcpwire.Errorf(mcpwire.CodeInvalidParams, "the %s of this upstream are not open to you", f))
	case r.inspectParams(c):
		r.send(c)
	}
}
