package mcpfront

import (
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/agentpdp/agentpdp/internal/gateway"
	"github.com/agentpdp/agentpdp/internal/gateway/mcpclient"
	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
)

const (
	// recheckEvery is how soon a stream that listens learns of a new policy, or ends with its token.
	recheckEvery = 2 * time.Second
	// maxSubscriptions bounds the resources in one subscriptions/listen, each of which is decided.
	maxSubscriptions = 100
)

// filter is what a stateless client listens for.
type filter struct {
	Tools     bool     `json:"toolsListChanged,omitzero"`
	Prompts   bool     `json:"promptsListChanged,omitzero"`
	Resources bool     `json:"resourcesListChanged,omitzero"`
	URIs      []string `json:"resourceSubscriptions,omitempty"`
}

// listener is a stream on which a client receives the messages that belong to no call.
type listener struct {
	*request
	wanted filter
	// subscribed has, for a stateless client, the URIs that have been granted, by upstream.
	subscribed map[string][]string
	incoming   chan upstreamMessage
	// servers has the servers that the listener already follows.
	servers map[*mcpclient.Server]bool
}

// upstreamMessage is a message from an upstream.
type upstreamMessage struct {
	from    *call
	session *mcpclient.Session
	message *mcpwire.Message
}

func (r *request) newListener(wanted filter) *listener {
	return &listener{request: r, wanted: wanted, subscribed: map[string][]string{}, incoming: make(chan upstreamMessage, 256), servers: map[*mcpclient.Server]bool{}}
}

// listenInSession serves the GET with which a client that has a session listens.
func (r *request) listenInSession() {
	if !r.requireSession() {
		return
	}
	if !r.reply.mayStream {
		notAllowed(r.reply.w)
		return
	}
	l := r.newListener(filter{Tools: true, Prompts: true, Resources: true})
	l.run(r.reply.keepAlive)
}

// listenStateless serves a subscriptions/listen. Its acknowledgement names only the resources that were granted.
func (r *request) listenStateless() {
	var wanted filter
	if json.Unmarshal(r.params.Get("notifications"), &wanted) != nil || len(wanted.URIs) > maxSubscriptions || !r.reply.mayStream {
		r.fail(mcpwire.Errorf(mcpwire.CodeInvalidParams, "a listen must accept an event stream, and name its notifications, with %d resources at most", maxSubscriptions))
		return
	}
	r.place.EndTurn()
	l := r.newListener(wanted)
	l.run(func() bool {
		l.subscribe()
		return l.send("notifications/subscriptions/acknowledged", mcpwire.Object{{Name: "notifications", Value: mcpwire.JSON(l.wanted)}})
	})
	if r.ctx.Err() == nil {
		r.succeed(l.withSubscriptionID(nil))
	}
}

// subscribe decides each resource that is wanted, and subscribes to those that are granted.
func (l *listener) subscribe() {
	upstreams := map[string]*upstream.Upstream{}
	for _, uri := range l.wanted.URIs {
		if u := l.allowSubscription(uri); u != nil {
			upstreams[u.Name], l.subscribed[u.Name] = u, append(l.subscribed[u.Name], uri)
		}
	}
	for name, u := range upstreams {
		l.subscribed[name] = u.Server.Subscribe(l.asCaller(u), &l.client, l.subscribed[name], l.deliverFrom(u))
	}
	l.wanted.URIs = slices.Concat(slices.Collect(maps.Values(l.subscribed))...)
}

// allowSubscription returns the owner of a resource, if the caller is granted a subscription to it.
func (l *listener) allowSubscription(uri string) *upstream.Upstream {
	u, _ := l.resourceOwner(uri)
	if u == nil || u.Server.Shared() {
		return nil
	}
	arguments := mcpwire.Object{{Name: "uri", Value: mcpwire.JSON(uri)}}.JSON()
	passed, refusal, err := l.front.config.Screener.Arguments(l.ctx, l.scope(&call{upstream: u, permission: u.Resources}), "arguments", arguments)
	if refusal != nil || err != nil || !slices.Equal(passed, arguments) {
		return nil
	}
	d, err := l.front.edge.Gateway.Authorize(l.ctx, l.token, gateway.ProxyCall{Upstream: u, Permission: u.Resources, Method: mcpwire.Subscribe, Arguments: arguments})
	if err != nil || refusalOf(d) != nil {
		return nil
	}
	return u
}

func (l *listener) deliverFrom(u *upstream.Upstream) mcpclient.Deliver {
	from := &call{upstream: u}
	return func(session *mcpclient.Session, message *mcpwire.Message) bool {
		// A stateless client can be asked only in answer to a call.
		if message.IsRequest() && l.client.Stateless() {
			return false
		}
		select {
		case l.incoming <- upstreamMessage{from, session, message}:
			return true
		default:
			return false
		}
	}
}

// run listens until the client goes, its token ends or the replica stops. begin sends the first thing on the stream.
func (l *listener) run(begin func() bool) {
	service, changes := l.front.edge.Service, l.front.config.Changes()
	revision := service.Policy().Revision
	l.followServers()
	recheck, keepAlive := time.NewTicker(recheckEvery), time.NewTicker(keepAliveEvery)
	defer recheck.Stop()
	defer keepAlive.Stop()
	for open := begin(); open; {
		select {
		case <-l.ctx.Done():
			return
		case <-l.front.config.Stopping:
			return
		case <-keepAlive.C:
			open = l.reply.keepAlive()
		case <-changes:
			changes = l.front.config.Changes()
			l.followServers()
			l.listChanged(mcpwire.ToolsChanged)
		case <-recheck.C:
			_, refusal := l.front.edge.Authenticate(l.ctx, l.header.Values("Authorization"))
			open = refusal == nil && !l.front.sessionState(l.client.Session).ended
			if current := service.Policy().Revision; open && current != revision {
				revision = current
				l.listChanged(mcpwire.ToolsChanged)
			}
		case h := <-l.incoming:
			l.forwardToClient(h)
		}
	}
}

// followServers listens to each MCP server of the catalogue that is not being listened to yet.
func (l *listener) followServers() {
	for _, u := range l.front.edge.Catalogue().Upstreams {
		if u.Server != nil && !l.servers[u.Server] {
			l.servers[u.Server] = true
			u.Server.Listen(l.asCaller(u), &l.client, l.deliverFrom(u))
		}
	}
}

// forwardToClient sends on a message from an upstream, under that upstream's present settings.
func (l *listener) forwardToClient(h upstreamMessage) {
	c, message := h.from, h.message
	u := l.front.edge.Catalogue().Upstreams[c.upstream.Name]
	if u == nil || u.Server == nil {
		return
	}
	c.upstream = u
	switch {
	case message.IsRequest():
		l.ask(c, h.session, message)
	case message.Method == mcpwire.PromptsChanged && u.Prompts != "", message.Method == mcpwire.ResourcesChanged && u.Resources != "":
		l.listChanged(message.Method)
	case message.Method == mcpwire.ResourceUpdated:
		params, _ := mcpwire.ParseObject(message.Params)
		if u.Resources == "" || l.client.Stateless() && !slices.Contains(l.subscribed[u.Name], params.Text("uri")) {
			return
		}
		if params, refusal := l.inspectIncoming(c, "notification", params.Without("_meta").JSON()); refusal == nil {
			l.send(message.Method, params)
		}
	case !l.client.Stateless():
		l.notify(c, message)
	}
}

func (l *listener) listChanged(method string) {
	wanted := map[string]bool{mcpwire.ToolsChanged: l.wanted.Tools, mcpwire.PromptsChanged: l.wanted.Prompts, mcpwire.ResourcesChanged: l.wanted.Resources}
	if wanted[method] {
		l.send(method, nil)
	}
}

func (l *listener) send(method string, params mcpwire.Object) bool {
	var text jsontext.Value
	params = l.withSubscriptionID(params)
	if params != nil {
		text = params.JSON()
	}
	return l.reply.send(&mcpwire.Message{Method: method, Params: text})
}

// withSubscriptionID names the subscription that a message belongs to, as the stateless revision requires.
func (l *listener) withSubscriptionID(object mcpwire.Object) mcpwire.Object {
	if !l.client.Stateless() {
		return object
	}
	return object.With("_meta", mcpwire.Object{{Name: mcpwire.MetaSubscription, Value: l.id}}.JSON())
}
