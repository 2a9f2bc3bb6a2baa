package mcpfront

import (
	"crypto/rand"
	"encoding/base64"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/agentpdp/agentpdp/internal/gateway/edge"
	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
	"github.com/agentpdp/agentpdp/internal/gateway/screen"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/store"
)

// session is what a client said in its handshake. The client holds it, sealed, as its Mcp-Session-Id.
type session struct {
	Name         string         `json:"n"`
	Began        int64          `json:"b"`
	Version      string         `json:"v"`
	Info         jsontext.Value `json:"i,omitzero"`
	Capabilities jsontext.Value `json:"c"`
}

// sessionState is what one replica has been told about a session since its handshake.
type sessionState struct {
	ended    bool
	logLevel string
}

// maxSealedPart keeps a session's id short enough for the header buffers of proxies.
const maxSealedPart = 512

// seal encrypts a value as text that unseal accepts only from this caller, and only for the same purpose.
func (r *request) seal(purpose string, value any) string {
	return base64.RawURLEncoding.EncodeToString(r.front.box.Seal(store.Name(purpose, r.client.Caller), mcpwire.JSON(value)))
}

// unseal reports whether text is one that seal made for this caller and purpose.
func (r *request) unseal(purpose, text string, value any) bool {
	sealed, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return false
	}
	plain, err := r.front.box.Open(store.Name(purpose, r.client.Caller), sealed)
	return err == nil && json.Unmarshal(plain, value, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)) == nil
}

// initialize answers a handshake. Upstreams hear of the client only when it first calls them.
func (r *request) initialize() {
	s := session{Name: rand.Text(), Began: time.Now().UnixNano(), Version: r.params.Text("protocolVersion")}
	if s.Version == mcpwire.Stateless || !slices.Contains(mcpwire.Versions(), s.Version) {
		s.Version = mcpwire.LatestWithHandshake
	}
	s.Capabilities = r.params.Object("capabilities").Only("elicitation", "sampling").JSON()
	if len(s.Capabilities) > maxSealedPart {
		r.fail(mcpwire.Errorf(mcpwire.CodeInvalidParams, "the elicitation and sampling capabilities may have %d bytes at most", maxSealedPart))
		return
	}
	if info := r.params.Object("clientInfo").Only("name", "title", "version"); info.Text("name") != "" && len(info.JSON()) <= maxSealedPart {
		s.Info = info.JSON()
	}
	result, ok := r.describeServer()
	if !ok {
		return
	}
	r.reply.w.Header().Set(mcpwire.HeaderSession, r.seal("session", s))
	r.succeed(result.With("protocolVersion", mcpwire.JSON(s.Version)).With("serverInfo", r.serverInfo()))
}

// discover answers server/discover, which the stateless revision has in place of a handshake.
func (r *request) discover() {
	if result, ok := r.describeServer(); ok {
		meta := mcpwire.Object{{Name: mcpwire.MetaServerInfo, Value: r.serverInfo()}}
		r.succeed(r.markPrivate(result.With("supportedVersions", mcpwire.JSON(mcpwire.Versions())).With("_meta", meta.JSON())))
	}
}

func (r *request) serverInfo() jsontext.Value {
	return mcpwire.JSON(map[string]string{"name": r.front.edge.Name, "version": edge.Version})
}

// describeServer returns the gateway's capabilities and this caller's instructions, or answers with why it cannot.
func (r *request) describeServer() (result mcpwire.Object, ok bool) {
	type object = map[string]any
	capabilities := object{"tools": object{"listChanged": true}, "logging": object{}}
	for _, u := range r.front.edge.Catalogue().Upstreams {
		if u.Resources != "" {
			capabilities["resources"], capabilities["completions"] = object{"subscribe": true, "listChanged": true}, object{}
		}
		if u.Prompts != "" {
			capabilities["prompts"], capabilities["completions"] = object{"listChanged": true}, object{}
		}
	}
	result = result.With("capabilities", mcpwire.JSON(capabilities))
	instructions, err := r.instructions()
	if err != nil {
		r.refuseFor(err)
		return nil, false
	}
	if instructions != "" {
		result = result.With("instructions", mcpwire.JSON(instructions))
	}
	return result, true
}

// instructions joins those of the upstreams whose tools the caller is shown. Any that inspection blocks are left out.
func (r *request) instructions() (string, error) {
	hasInstructions := func(u *upstream.Upstream) bool {
		return u.Server != nil && u.Server.Profile() != nil && u.Server.Profile().Instructions != ""
	}
	if !slices.ContainsFunc(slices.Collect(maps.Values(r.front.edge.Catalogue().Upstreams)), hasInstructions) {
		return "", nil
	}
	skills, err := r.front.edge.Listed(r.ctx, r.token)
	if err != nil {
		return "", err
	}
	var sections []string
	for _, skill := range slices.CompactFunc(skills, func(a, b *upstream.Skill) bool { return a.Upstream == b.Upstream }) {
		u := skill.Upstream
		if !hasInstructions(u) {
			continue
		}
		said := mcpwire.Object{{Name: "text", Value: mcpwire.JSON(u.Server.Profile().Instructions)}}
		passed, _, refusal, err := r.front.config.Screener.Result(r.ctx, screen.Scope{Token: r.token, Pipeline: u.Pipeline}, "instructions", said.JSON())
		if err != nil {
			return "", err
		}
		said, _ = mcpwire.ParseObject(passed)
		if refusal == nil {
			sections = append(sections, "Instructions for the tools whose names start with "+u.Name+"_:\n\n"+said.Text("text"))
		}
	}
	return strings.Join(sections, "\n\n"), nil
}

// resumeSession fills in the client from its session, if it names one. It answers a request whose session is unknown,
// and reports whether the request can go on.
func (r *request) resumeSession() bool {
	id := r.header.Get(mcpwire.HeaderSession)
	if id == "" {
		return true
	}
	var s session
	if !r.unseal("session", id, &s) || r.front.sessionState(s.Name).ended {
		failure := mcpwire.Errorf(mcpwire.CodeInvalidRequest, "the session has ended, or is another caller's; send initialize to start a new one")
		r.reply.end(http.StatusNotFound, failure.Answer(r.id))
		return false
	}
	c := &r.client
	c.Session, c.Began, c.Version, c.Info = s.Name, time.Unix(0, s.Began), s.Version, s.Info
	c.Capabilities, _ = mcpwire.ParseObject(s.Capabilities)
	return true
}

func (f *Front) sessionState(session string) sessionState {
	note, _ := f.sessionStates.GetIfPresent(session)
	return note
}

// requireSession identifies the client of a GET or a DELETE, and reports whether it has a session.
func (r *request) requireSession() bool {
	if !r.identifyClient() {
		return false
	}
	if r.client.Session == "" {
		notAllowed(r.reply.w)
	}
	return r.client.Session != ""
}

// endSession ends the sessions that were started at upstreams for the client's own.
func (r *request) endSession() {
	if !r.requireSession() {
		return
	}
	r.front.sessionStates.Set(r.client.Session, sessionState{ended: true})
	r.eachServer(func(u *upstream.Upstream) { u.Server.End(r.asCaller(u), &r.client) })
	r.reply.w.WriteHeader(http.StatusNoContent)
}

func logLevels() []string {
	return []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}
}

// setLogLevel records the level in the gateway. It is not sent to upstreams, whose sessions may not have started yet.
func (r *request) setLogLevel() {
	level := r.params.Text("level")
	if !slices.Contains(logLevels(), level) {
		r.fail(mcpwire.Errorf(mcpwire.CodeInvalidParams, "level must be one of %s", strings.Join(logLevels(), ", ")))
		return
	}
	if r.client.Session != "" {
		r.front.sessionStates.Set(r.client.Session, sessionState{logLevel: level})
	}
	r.succeed(nil)
}

// wantsLog reports whether the client has asked for log messages of a level. A stateless client asks in each request.
func (r *request) wantsLog(level string) bool {
	least := r.front.sessionState(r.client.Session).logLevel
	if r.client.Stateless() {
		least = r.params.Object("_meta").Text(mcpwire.MetaLogLevel)
		if least == "" {
			return false
		}
	}
	return slices.Index(logLevels(), level) >= slices.Index(logLevels(), least)
}
