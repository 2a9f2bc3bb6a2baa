package a2afront

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/clients/go/pdpa2a"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/cards"
	"github.com/agentpdp/agentpdp/internal/gateway/edge"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/guards/a2awire"
	"github.com/agentpdp/agentpdp/internal/guards/httpwire"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/listings"
	"github.com/agentpdp/agentpdp/internal/policy"
)

// sources holds the inputs of a card. Each is replaced when it changes, so comparing the pointers detects a change.
type sources struct {
	catalogue *upstream.Catalogue
	policy    *policy.Policy
	keys      *identity.Keys
}

// publicCard is signed, in the form of A2A 1.0 and in one that clients of 0.3 can read too.
type publicCard struct {
	from          sources
	current, both []byte
	digest        [sha256.Size]byte
	made          time.Time
}

// publicCard renders only after a change, since each rendering is audited and anyone can ask.
func (f *Front) publicCard(ctx context.Context) (*publicCard, error) {
	f.rendering.Lock()
	defer f.rendering.Unlock()
	from := sources{f.edge.Catalogue(), f.edge.Service.Policy(), f.edge.Service.Credentials().Keys}
	if f.public != nil && f.public.from == from {
		return f.public, nil
	}
	src, card, err := f.render(ctx, nil)
	if err != nil {
		return nil, err
	}
	next := &publicCard{from: from, digest: sha256.Sum256(src), made: time.Now()}
	next.current, err = a2awire.SignCard(ctx, f.signer, src)
	if err != nil {
		return nil, err
	}
	next.both, err = f.bothVersions(ctx, src, card)
	if err != nil {
		return nil, err
	}
	f.public = next
	return next, nil
}

// bothVersions returns a card with the members of 0.3 and 1.0. The first signature covers the whole card. The second
// covers only the members of 1.0, for clients that drop unknown members before they verify.
func (f *Front) bothVersions(ctx context.Context, current []byte, card *a2a.AgentCard) ([]byte, error) {
	both, err := a2awire.LegacyCardJSON(ctx, card)
	if err != nil {
		return nil, err
	}
	var members map[string]any
	if err := json.Unmarshal(both, &members); err != nil {
		return nil, err
	}
	var signatures []*a2a.AgentCardSignature
	for _, src := range [][]byte{both, current} {
		signature, err := f.signer.Sign(ctx, src)
		if err != nil {
			return nil, err
		}
		signatures = append(signatures, signature)
	}
	members["signatures"] = signatures
	return json.Marshal(members)
}

func (f *Front) serveCard(w http.ResponseWriter, r *http.Request) {
	card, err := f.publicCard(r.Context())
	if err != nil {
		httpwire.WriteRefusal(w, f.edge.Refusal(r.Context(), err), "")
		return
	}
	r = r.Clone(r.Context())
	dropPatchVersion(r.Header)
	src, form := card.current, "1.0"
	if a2awire.IsLegacy(r) {
		src, form = card.both, "0.3"
	}
	header := w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("Access-Control-Allow-Origin", "*")
	header.Set("Vary", a2a.SvcParamVersion)
	header.Set("Cache-Control", "public, max-age=60")
	// The ETag is weak, as each replica's signature differs. It includes the key, so clients refetch when the key changes.
	header.Set("ETag", fmt.Sprintf(`W/"%x-%s-%.8s"`, card.digest[:12], form, f.keyID))
	http.ServeContent(w, r, "", card.made, bytes.NewReader(src))
}

// serveLegacyExtendedCard signs the card after converting it, which the SDK's handler for 0.3 cannot.
func (f *Front) serveLegacyExtendedCard(w http.ResponseWriter, r *http.Request, token *identity.Token, rpc httpwire.RPC) {
	src, card, err := f.render(r.Context(), token)
	if err == nil {
		src, err = f.bothVersions(r.Context(), src, card)
	}
	if err != nil {
		httpwire.WriteRefusal(w, f.edge.Refusal(r.Context(), err), "")
		return
	}
	httpwire.WriteResult(w, rpc, src)
}

// render returns the extended card for a token's holder or, with no token, the public card. It is not signed.
func (f *Front) render(ctx context.Context, token *identity.Token) (src []byte, card *a2a.AgentCard, err error) {
	listed := map[string]bool{}
	if token != nil {
		skills, err := f.edge.Listed(ctx, token)
		if err != nil {
			return nil, nil, err
		}
		for _, s := range skills {
			listed[s.ID] = true
		}
	}
	own := &a2a.AgentCard{
		Name: f.edge.Name, Description: "Agents and tools behind one policy. Name a skill in metadata.skillId.", Version: edge.Version,
		SupportedInterfaces: interfaces(f.edge.PublicURL), Capabilities: a2a.AgentCapabilities{Streaming: true, PushNotifications: true},
		DefaultInputModes: []string{"text/plain", "application/json"}, DefaultOutputModes: []string{"text/plain", "application/json"},
	}
	req := &pdpv1.RenderCardRequest{Extended: token != nil, Skills: map[string]*pdpv1.SkillGuard{}}
	for _, s := range f.edge.Gateway.Published() {
		own.Skills = append(own.Skills, withRequiredFields(s))
		req.Skills[s.ID] = &pdpv1.SkillGuard{Permission: s.Permission, Restricted: s.Restricted, Advertise: new(listed[s.ID])}
	}
	req.Card, err = pdp.Object(own)
	if err != nil {
		return nil, nil, err
	}
	res, err := listings.RenderForGateway(ctx, f.edge.Service, token, req)
	if err != nil {
		return nil, nil, err
	}
	members := res.GetCard().AsMap()
	if gate := f.edge.Service.Policy().Permission(f.edge.Permission); gate != nil {
		addGatewayScope(members, gate, f.edge.Service.CardSchemes(identity.Gateway(token)))
	}
	src, err = json.Marshal(members)
	if err != nil {
		return nil, nil, err
	}
	card = &a2a.AgentCard{Skills: []a2a.AgentSkill{}}
	return src, card, json.Unmarshal(src, card)
}

// withRequiredFields fills each required field of a skill, because the SDKs disagree on whether an empty field is signed.
func withRequiredFields(s *upstream.Skill) a2a.AgentSkill {
	skill := s.Card
	skill.Name = cmp.Or(skill.Name, s.ID)
	skill.Description = cmp.Or(skill.Description, skill.Name)
	skill.Tags = slices.DeleteFunc(slices.Clone(skill.Tags), func(tag string) bool { return tag == "" })
	if len(skill.Tags) == 0 {
		skill.Tags = []string{s.Upstream.Name}
	}
	return skill
}

func interfaces(publicURL string) []*a2a.AgentInterface {
	all := append(pdpa2a.Interfaces(publicURL+Path), a2a.NewAgentInterface(publicURL+Path, a2a.TransportProtocolHTTPJSON))
	// gRPC has no place for a prefix to its paths.
	if u, err := url.Parse(publicURL); err == nil && u.Path == "" {
		port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
		all = append(all, a2a.NewAgentInterface(net.JoinHostPort(u.Hostname(), port), a2a.TransportProtocolGRPC))
	}
	return all
}

// addGatewayScope adds a permission's scope to each of a rendered card's requirements, and to its OAuth flows.
func addGatewayScope(card map[string]any, gate *policy.Permission, schemes cards.Schemes) {
	object := func(v any) map[string]any { m, _ := v.(map[string]any); return m }
	list := func(v any) []any { l, _ := v.([]any); return l }
	for _, holder := range append([]any{card}, list(card["skills"])...) {
		for _, requirement := range list(object(holder)["securityRequirements"]) {
			for name, scopes := range object(object(requirement)["schemes"]) {
				scope := schemes.Scope(name, gate.Scope)
				if named := list(object(scopes)["list"]); !slices.Contains(named, any(scope)) {
					object(scopes)["list"] = append(named, scope)
				}
			}
		}
	}
	for name, scheme := range object(card["securitySchemes"]) {
		scope := schemes.Scope(name, gate.Scope)
		for _, flow := range object(object(object(scheme)[cards.OAuth2])["flows"]) {
			if scopes := object(object(flow)["scopes"]); scopes != nil && scopes[scope] == nil {
				scopes[scope] = cmp.Or(gate.Description, gate.Scope)
			}
		}
	}
}
