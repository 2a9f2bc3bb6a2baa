package config

import (
	"cmp"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// DefaultGatewayName is the name on the gateway's card unless it is given another.
const DefaultGatewayName = "Agent gateway"

// Gateway is the gateway section. Of its settings, a running server can change Upstreams alone.
type Gateway struct {
	Name string
	// Audience is that of the access tokens that it accepts.
	Audience string
	// Permission, unless empty, is a collection permission that every call needs as well.
	Permission string
	// AllowHosts are the private names and addresses that push webhooks may reach, in lower case.
	AllowHosts []string
	Upstreams  []upstream.Config
}

// startsAs reports whether a server that was started with g can run as next. Either may be nil.
func (g *Gateway) startsAs(next *Gateway) bool {
	if g == nil || next == nil {
		return g == next
	}
	return g.Name == next.Name && g.Audience == next.Audience && g.Permission == next.Permission &&
		slices.Equal(g.AllowHosts, next.AllowHosts)
}

// gateway opens no file: a credential that is being renewed must not hold up a change of keys. unnamed says that there
// may be several replicas, and that they have no URL in common.
func (r *reader) gateway(n *yamldoc.Node, unnamed bool) *Gateway {
	if n == nil {
		return nil
	}
	section := r.Keys(n, "gateway", "name", "audience", "permission", "push", "upstreams")
	r.Require(n, "gateway", "audience")
	g := &Gateway{
		Name:       cmp.Or(r.String(section.Get("name")), DefaultGatewayName),
		Audience:   r.id(section.Get("audience")),
		Permission: r.onePermission(section.Get("permission")),
	}
	for _, item := range r.List(r.Keys(section.Get("push"), "push", "allow_hosts").Get("allow_hosts")) {
		host := strings.ToLower(r.String(item))
		if _, err := netip.ParseAddr(host); err != nil && host != "" && !dnsName.MatchString(host) {
			r.Errorf(item.Pos, "expected a host name or an IP address, with no scheme, port or wildcard")
		}
		g.AllowHosts = append(g.AllowHosts, host)
	}
	for _, f := range r.Entries(section.Get("upstreams")) {
		u := r.upstream(f)
		if u.Auth.Delegated && unnamed {
			r.Errorf(f.Pos, `replicas would refuse each other's delegated tokens, whose issuer is "public_url"; `+
				"set that to the URL at which callers reach them all")
		}
		g.Upstreams = append(g.Upstreams, u)
	}
	return g
}

func (r *reader) onePermission(n *yamldoc.Node) string {
	name := r.String(n)
	if resource, action, _ := strings.Cut(name, "."); name != "" && (resource == "" || action == "" || strings.ContainsAny(name, "* ")) {
		r.Errorf(n.Pos, "expected one permission, as resource.action")
	}
	return name
}

func (r *reader) upstream(f yamldoc.Field) upstream.Config {
	if !upstream.ValidName(f.Name) {
		r.Errorf(f.Pos, "an upstream's name is a letter and up to 31 more letters, digits and hyphens; "+
			"it has no underscore, since its skills are published as <upstream>_<id>")
	}
	entry := r.Keys(f.Value, "an upstream", "a2a", "mcp", "command", "permission", "data", "dispatches_on_skill", "skills",
		"auth", "audience", "tls", "card_key", "plaintext", "pipeline", "timeout", "idle_timeout", "resources", "prompts", "sampling",
		"env", "shared", "max_processes")
	c := upstream.Config{
		Name:        f.Name,
		MCP:         entry.Get("mcp") != nil || entry.Get("command") != nil,
		Command:     r.command(entry),
		Timeout:     r.Duration(entry.Get("timeout")),
		IdleTimeout: r.durationFromASecond(entry, "idle_timeout", 0),
		Resources:   r.onePermission(entry.Get("resources")),
		Prompts:     r.onePermission(entry.Get("prompts")),
		Sampling:    r.onePermission(entry.Get("sampling")),
		Permission:  r.onePermission(entry.Get("permission")),
		Data:        r.instanceData(entry.Get("data")),
		Audience:    r.id(entry.Get("audience")),
		TLS:         r.upstreamTLS(entry.Get("tls")),
		CardKey:     r.path(entry.Get("card_key")),
		Pipeline:    r.pipelineName(entry.Get("pipeline")),
	}
	plaintext := r.Bool(entry.Get("plaintext"))
	c.Auth = r.upstreamAuth(entry.Get("auth"), plaintext)
	address := cmp.Or(entry.Get("mcp"), entry.Get("a2a"))
	if address == nil && c.Command == nil {
		r.Errorf(f.Pos, `an upstream needs "a2a" or "mcp", with its URL, or the "command" that starts an MCP server`)
	}
	c.URL = r.upstreamURL(address, plaintext || c.Auth == upstream.Auth{})
	c.Skills = r.skills(entry, &c)
	if c.Auth.Delegated {
		c.Audience = cmp.Or(c.Audience, c.URL)
	}
	if c.Permission == "" && len(c.Skills) == 0 && c.Resources == "" && c.Prompts == "" {
		r.Errorf(f.Pos, `an upstream needs "permission" or "skills", or nothing of it is published`)
	}
	for _, misplaced := range []struct {
		key  string
		when bool
		why  string
	}{
		{"a2a", c.MCP, `an upstream is "a2a" or "mcp"`},
		{"mcp", c.Command != nil, `an MCP server has a URL or a "command"`},
		{"auth", c.Command != nil, `a process gets its credentials in "env"`},
		{"tls", c.Command != nil, "a process is not reached over the network"},
		{"plaintext", c.Command != nil, "a process is not reached over the network"},
		{"env", c.Command == nil, `only an upstream with a "command" is a process`},
		{"shared", c.Command == nil, `only an upstream with a "command" is a process`},
		{"max_processes", c.Command == nil || c.Command.Shared, `only a "command" that is not shared runs more than one process`},
		{"sampling", c.Command != nil && c.Command.Shared, "a shared process cannot ask a caller for sampling"},
		{"idle_timeout", !c.MCP, "only an MCP server has sessions"},
		{"resources", !c.MCP, "only an MCP server has resources"},
		{"prompts", !c.MCP, "only an MCP server has prompts"},
		{"sampling", !c.MCP, "only an MCP server asks for sampling"},
		{"card_key", c.MCP, "an MCP server has no card"},
		{"dispatches_on_skill", c.MCP, "an MCP server always runs the tool that is named"},
		{"audience", c.Auth == upstream.Auth{}, "the audience is that of delegated tokens, which need `auth: {delegated: true}`"},
		{"data", c.Permission == "", `this "data" goes with the upstream's own "permission", and there is none`},
		{"tls", strings.HasPrefix(strings.ToLower(c.URL), "http:"), "the URL is not https"},
	} {
		if n := entry.Get(misplaced.key); n != nil && misplaced.when {
			r.Errorf(n.Pos, "%s; remove %q", misplaced.why, misplaced.key)
		}
	}
	return c
}

// upstreamURL reads a URL that must be https or on loopback unless mayExpose.
func (r *reader) upstreamURL(n *yamldoc.Node, mayExpose bool) string {
	text := r.String(n)
	if text == "" {
		return ""
	}
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" || u.User != nil || strings.ContainsAny(text, "# ") {
		r.Errorf(n.Pos, "expected a URL such as https://agent.example.com, with no credentials, space or fragment")
	} else if u.Scheme == "http" && !mayExpose && !isLoopback(u.Hostname()) {
		r.Errorf(n.Pos, "credentials would travel to this address unencrypted; use https, "+
			"or set `plaintext: true` on the upstream if the network encrypts them")
	}
	return text
}
