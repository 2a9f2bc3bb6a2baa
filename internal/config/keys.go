package config

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"slices"
	"strings"

	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

var permissionPattern = regexp.MustCompile(`^(\*|[^*\s]+\.(\*|[^*\s]+))$`)

func (r *reader) keys(n *yamldoc.Node) []identity.Key {
	var keys []identity.Key
	names, hashes, certificates := map[string]int{}, map[string]int{}, map[string]int{}
	unique := func(lines map[string]int, n *yamldoc.Node, value, what string) {
		if line, repeated := lines[value]; repeated {
			r.Errorf(n.Pos, "the key on line %d has the same %s; each key needs its own", line, what)
		} else if value != "" {
			lines[value] = n.Line
		}
	}
	for _, item := range r.filled(n, "there is no open mode, so add a key; `pdp keygen NAME` prints one") {
		key := r.key(item)
		unique(names, item.Get("name"), key.Name, "name")
		unique(certificates, item.Get("client_cert"), key.ClientCert, "client_cert")
		if key.SHA256 != [sha256.Size]byte{} {
			unique(hashes, item.Get("sha256"), string(key.SHA256[:]), "sha256")
		}
		keys = append(keys, key)
	}
	return keys
}

func (r *reader) key(n *yamldoc.Node) identity.Key {
	entry := r.Keys(n, "a key", "name", "sha256", "client_cert", "can", "audiences", "permissions", "tenants", "person", "agents", "actor")
	if entry.Get("client_cert") == nil {
		r.Require(n, "a key", "name", "sha256")
	} else {
		r.Require(n, "a key", "name")
	}
	key := identity.Key{
		Name:        r.String(entry.Get("name")),
		SHA256:      r.hash(entry.Get("sha256")),
		ClientCert:  r.clientCert(entry),
		Audiences:   r.ids(entry.Get("audiences")),
		Permissions: r.restriction(entry.Get("permissions"), "permission"),
		Tenants:     r.restriction(entry.Get("tenants"), "tenant"),
		Person:      r.person(entry.Get("person")),
		Agents:      r.agents(entry),
		Actor:       r.actor(entry),
	}
	if key.Name == identity.GatewayKey {
		r.Errorf(entry.Get("name").Pos, "this name is the gateway's own; choose another")
	}
	if patterns := entry.Get("permissions"); patterns != nil {
		for _, pattern := range patterns.Items {
			if pattern.Text != "" && !permissionPattern.MatchString(pattern.Text) {
				r.Errorf(pattern.Pos, `expected a permission such as post.read, post.* or "*"`)
			}
		}
	}
	if key.Person == nil {
		if len(entry.Fields) == len(n.Fields) {
			r.Require(n, `a key with no "person"`, "can")
		}
		key.Can = r.capabilities(r.filled(entry.Get("can"), "name what the key may do, or remove the key"), false)
		return key
	}
	key.Can = r.capabilities(r.List(entry.Get("can")), true)
	if tenants := entry.Get("tenants"); key.Tenants != nil && !slices.Equal(key.Tenants, []string{key.Person.Tenant}) {
		r.Errorf(tenants.Pos, `a person's key reaches that person's tenant alone; remove "tenants"`)
	}
	return key
}

// actor reads the agent that is in every call of a key.
func (r *reader) actor(key *yamldoc.Node) string {
	const maxIDBytes = 1024
	n := key.Get("actor")
	actor := r.id(n)
	switch {
	case actor == "":
	case key.Get("person") != nil:
		r.Errorf(n.Pos, `a person's key speaks for that person alone; remove "actor", and give the agent a key of its own`)
	case strings.Contains(actor, "*"):
		r.Errorf(n.Pos, `"*" is not a pattern here; name one agent`)
	case len(actor) > maxIDBytes:
		r.Errorf(n.Pos, "this is longer than the limit of %d bytes", maxIDBytes)
	}
	return actor
}

// agents reads those for which a key may create tokens.
func (r *reader) agents(key *yamldoc.Node) []string {
	n := key.Get("agents")
	agents := r.ids(n)
	switch {
	case len(agents) == 0:
	case key.Get("person") == nil:
		r.Errorf(n.Pos, `only a person's key can create tokens for agents; add "person", or remove "agents"`)
	case key.Get("permissions") != nil:
		r.Errorf(n.Pos, `an agent's token is limited by its scopes and not by the key's "permissions"; remove one of the two lists`)
	case slices.ContainsFunc(agents, func(agent string) bool { return strings.Contains(agent, "*") }):
		r.Errorf(n.Pos, `"*" is not a pattern here; name each agent`)
	}
	return agents
}

func (r *reader) hash(n *yamldoc.Node) (sum [sha256.Size]byte) {
	text := r.String(n)
	decoded, err := hex.DecodeString(text)
	switch {
	case text == "":
	case strings.HasPrefix(text, identity.KeyPrefix):
		r.Errorf(n.Pos, "this is a key, not its hash; use the entry that `pdp keygen NAME` prints")
	case err != nil || len(decoded) != sha256.Size:
		r.Errorf(n.Pos, "expected the key's SHA-256 as 64 hex digits; `pdp keygen NAME` prints a key and its entry")
	default:
		copy(sum[:], decoded)
	}
	return sum
}

func (r *reader) capabilities(items []*yamldoc.Node, forPerson bool) []identity.Capability {
	var known []string
	for _, c := range identity.Capabilities() {
		known = append(known, string(c))
	}
	var can []identity.Capability
	for _, item := range items {
		name := r.String(item)
		switch c := identity.Capability(name); {
		case name == "":
		case !slices.Contains(known, name):
			r.Errorf(item.Pos, "unknown capability%s", yamldoc.Suggest(name, known))
		case forPerson && (c == identity.Decide || c == identity.Assert):
			r.Errorf(item.Pos, "a person's key cannot have %q, or an agent that held it could approve its own requests; "+
				"give the agent a key of its own", name)
		default:
			can = append(can, c)
		}
	}
	return can
}

func (r *reader) person(n *yamldoc.Node) *identity.Person {
	if n == nil {
		return nil
	}
	entry := r.Keys(n, "a person", "id", "tenant", "roles")
	r.Require(n, "a person", "id")
	return &identity.Person{
		ID: r.id(entry.Get("id")), Tenant: r.id(entry.Get("tenant")), Roles: r.ids(entry.Get("roles")),
	}
}

// restriction reads a list whose absence allows everything. An empty one could be meant either way, so it is a mistake.
func (r *reader) restriction(n *yamldoc.Node, noun string) []string {
	if len(r.filled(n, "name at least one "+noun+", or remove the list to allow every "+noun)) == 0 {
		return nil
	}
	return r.ids(n)
}

// filled reads a list that must not be empty.
func (r *reader) filled(n *yamldoc.Node, fix string) []*yamldoc.Node {
	if n != nil && n.Kind == yamldoc.List && len(n.Items) == 0 {
		r.Errorf(n.Pos, "the list is empty; %s", fix)
	}
	return r.List(n)
}
