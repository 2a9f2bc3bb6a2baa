package upstream

import (
	"regexp"
	"time"

	"github.com/agentpdp/agentpdp/internal/gateway/mcpclient"
)

// The defaults of an upstream's settings.
const (
	DefaultPipeline    = "default"
	DefaultTimeout     = 5 * time.Minute
	DefaultIdleTimeout = 30 * time.Minute
)

// Config is one entry of the gateway's upstreams. It names the files that hold credentials, and holds none itself.
type Config struct {
	Name string
	// URL is an agent's base or card URL or, with MCP, a server's endpoint. Nothing is sent to any other origin.
	URL string
	MCP bool
	// Command, unless nil, is an MCP server that is started as a process and spoken to over stdio. URL is then empty.
	Command *Command
	// Timeout is how long a call may go without progress. Zero means DefaultTimeout.
	Timeout time.Duration
	// IdleTimeout is how long an MCP session lasts without a call. Zero means DefaultIdleTimeout.
	IdleTimeout time.Duration
	// Resources, Prompts and Sampling each name the permission for that part of MCP. Without one it does not pass.
	Resources, Prompts, Sampling string
	// Permission, unless empty, covers each skill that has none of its own. Data is as in Mapping, and goes with it.
	Permission string
	Data       map[string]string
	// Skills are by the upstream's own ids.
	Skills map[string]Mapping
	Auth   Auth
	// Audience is that of delegated tokens, and defaults to URL.
	Audience string
	TLS      TLS
	// CardKey, unless empty, is a file of public keys, one of which must have signed the card.
	CardKey  string
	Pipeline string
}

// Command says how a stdio server is started.
type Command = mcpclient.Command

// TLS names PEM files. CA replaces the system's roots, and Cert and Key are the gateway's own.
type TLS struct {
	CA, Cert, Key string
}

var (
	// A name has no underscore, so the first one in an id ends it.
	upstreamName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]{0,31}$`)
	toolName     = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,128}$`)
)

// ValidName reports whether an upstream can have this name.
func ValidName(name string) bool { return upstreamName.MatchString(name) }

// SkillID returns the id under which an upstream's skill is published, and whether that is a valid MCP tool name.
func SkillID(upstream, remote string) (string, bool) {
	id := upstream + "_" + remote
	return id, remote != "" && toolName.MatchString(id)
}
