package upstream

import (
	"cmp"
	"context"
	"crypto"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2acrypto"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/agentpdp/agentpdp/internal/cards"
)

// maxSignatures bounds the work of checking a card.
const maxSignatures = 16

// card has what the gateway reads of a card of either version. The SDK's parsers refuse a card over security schemes,
// which the gateway does not use, and lose the URL of a 0.3 card that leaves its transport to the default.
type card struct {
	Name, Description                     string
	Capabilities                          capabilities
	DefaultInputModes, DefaultOutputModes []string
	Signatures                            []a2a.AgentCardSignature
	SupportedInterfaces                   []a2a.AgentInterface
	Skills                                []struct {
		ID, Name, Description                   string
		Tags, Examples, InputModes, OutputModes []string
	}

	URL                  string
	PreferredTransport   a2a.TransportProtocol
	AdditionalInterfaces []struct {
		URL       string
		Transport a2a.TransportProtocol
	}
}

type capabilities struct {
	Streaming  bool
	Extensions []struct {
		URI      string
		Required bool
	}
}

func (a *a2aAgent) discover(ctx context.Context) (*Offer, error) {
	ctx, call := trackCall(ctx)
	var raw []byte
	resolver := agentcard.Resolver{Client: a.link.client, CardParser: func(body []byte) (*a2a.AgentCard, error) {
		raw = body
		return new(a2a.AgentCard), nil
	}}
	// A URL with a path may be an agent's base or its card's own.
	places := []*url.URL{a.link.url.JoinPath(".well-known", "agent-card.json"), a.link.url}
	if strings.HasSuffix(a.link.url.Path, ".json") {
		places = places[1:]
	} else if strings.Trim(a.link.url.Path, "/") == "" {
		places = places[:1]
	}
	var first error
	for _, place := range places {
		if _, err := resolver.Resolve(ctx, place.String()); err != nil {
			first = cmp.Or(first, call.errorForOperator(err))
			continue
		}
		offer, err := a.readCard(ctx, raw)
		if err == nil {
			return offer, a.useOffer(ctx, offer)
		}
		first = cmp.Or(first, err)
	}
	return nil, fmt.Errorf("read the card: %w", first)
}

func (a *a2aAgent) readCard(ctx context.Context, raw []byte) (*Offer, error) {
	var c card
	// Duplicate names are refused, because a signature would cover one of the values and the decoder would read both.
	if !jsontext.Value(raw).IsValid() || json.Unmarshal(raw, &c) != nil {
		return nil, errors.New("it is not an agent card in JSON")
	}
	if a.keys != nil {
		// Only what a signature covers is read.
		form := signedForm(ctx, raw, c.Signatures, a.keys)
		c = (card{})
		if form == nil || json.Unmarshal(form, &c) != nil {
			return nil, errors.New("it is not signed by the key in card_key")
		}
	}
	if len(c.Skills) > maxSkills {
		return nil, fmt.Errorf("it has more skills than the limit of %d", maxSkills)
	}
	offer := &Offer{Name: c.Name, Description: c.Description, Streaming: c.Capabilities.Streaming, Endpoint: c.endpoint(a.link.url)}
	if offer.Endpoint == nil {
		return nil, errors.New("it offers neither JSON-RPC nor HTTP+JSON in A2A 1.0 or 0.3")
	}
	for _, extension := range c.Capabilities.Extensions {
		// An extension can change what a message means, and a decision would not see that.
		if extension.Required {
			offer.Problem = fmt.Sprintf("its skills are withheld, because the gateway passes on no A2A extension and it requires %.200q", extension.URI)
			return offer, nil
		}
	}
	for _, s := range c.Skills {
		skill := a2a.AgentSkill{
			ID: s.ID, Name: cmp.Or(s.Name, s.ID), Description: s.Description, Tags: s.Tags, Examples: s.Examples,
			InputModes: s.InputModes, OutputModes: s.OutputModes,
		}
		if len(skill.InputModes) == 0 {
			skill.InputModes = c.DefaultInputModes
		}
		if len(skill.OutputModes) == 0 {
			skill.OutputModes = c.DefaultOutputModes
		}
		offer.Skills = append(offer.Skills, skill)
	}
	return offer, nil
}

// endpoint picks an interface: one at the origin, then the later version, then JSON-RPC. Of one that is elsewhere only
// the path is taken, which also suits an agent that does not know the address by which it is reached.
func (c *card) endpoint(origin *url.URL) (best *a2a.AgentInterface) {
	offered := c.SupportedInterfaces
	if c.URL != "" {
		binding := cmp.Or(c.PreferredTransport, a2a.TransportProtocolJSONRPC)
		offered = append(offered, a2a.AgentInterface{URL: c.URL, ProtocolBinding: binding, ProtocolVersion: a2av0.Version})
	}
	for _, other := range c.AdditionalInterfaces {
		offered = append(offered, a2a.AgentInterface{URL: other.URL, ProtocolBinding: other.Transport, ProtocolVersion: a2av0.Version})
	}
	bestRank := -1
	for _, e := range offered {
		u, err := origin.Parse(e.URL)
		rank := slices.Index([]a2a.TransportProtocol{a2a.TransportProtocolHTTPJSON, a2a.TransportProtocolJSONRPC}, e.ProtocolBinding)
		if err != nil || rank < 0 {
			continue
		}
		switch major, _, _ := strings.Cut(string(e.ProtocolVersion), "."); major {
		case "1", "":
			e.ProtocolVersion, rank = a2a.Version, rank+2
		case "0":
			e.ProtocolVersion = a2av0.Version
		default:
			continue
		}
		if sameOrigin(u, origin) {
			rank += 4
		}
		if rank > bestRank {
			e.URL = (&url.URL{Scheme: origin.Scheme, Host: origin.Host, Path: u.Path, RawPath: u.RawPath, RawQuery: u.RawQuery}).String()
			best, bestRank = &e, rank
		}
	}
	return best
}

// signedForm returns the form of the card that one of the keys signed, or nil.
func signedForm(ctx context.Context, raw []byte, signatures []a2a.AgentCardSignature, keys []crypto.PublicKey) []byte {
	for form := range cards.SignedForms(raw) {
		if signed(ctx, form, signatures, keys) {
			return form
		}
	}
	return nil
}

// signed reports whether one of the keys signed exactly this JSON. Keys that a signature links to are never fetched.
func signed(ctx context.Context, raw []byte, signatures []a2a.AgentCardSignature, keys []crypto.PublicKey) bool {
	for _, key := range keys {
		verifier := a2acrypto.NewVerifier(a2acrypto.VerifierConfig{
			KeyResolver: a2acrypto.KeyResolverFunc(func(context.Context, string) (crypto.PublicKey, error) { return key, nil }),
		})
		for _, signature := range signatures[:min(len(signatures), maxSignatures)] {
			if verifier.Verify(ctx, raw, &signature) == nil {
				return true
			}
		}
	}
	return false
}

// parseCardKeys reads public keys in PEM form, a JWK or a JWK Set.
func parseCardKeys(text []byte) (keys []crypto.PublicKey, err error) {
	var set jose.JSONWebKeySet
	if one := (jose.JSONWebKey{}); one.UnmarshalJSON(text) == nil {
		set.Keys = append(set.Keys, one)
	} else {
		_ = json.Unmarshal(text, &set) // It may be PEM.
	}
	for _, key := range set.Keys {
		if key.IsPublic() {
			keys = append(keys, key.Key)
		}
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if key, err := x509.ParsePKIXPublicKey(block.Bytes); err == nil {
			keys = append(keys, key)
		}
	}
	if keys == nil {
		return nil, errors.New("card_key must hold a public key, as PEM, a JWK or a JWK Set")
	}
	return keys, nil
}
