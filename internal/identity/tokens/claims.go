package tokens

import (
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/identity"
)

// The media types that an access token may have.
const (
	plainJWT  = "jwt"
	accessJWT = "at+jwt"
)

// lastSecond is the end of the year 9999, past which a protobuf timestamp is invalid.
const lastSecond = 253402300799

// read interprets the claims of a token that the issuer has signed.
func (t *trusted) read(mediaType string, decoded map[string]any) (*verified, error) {
	object, err := boundedClaims(decoded)
	if err != nil {
		return nil, err
	}
	claims, m := object.GetFields(), t.mapping.on(decoded)
	e, err := validity(claims)
	if err != nil {
		return nil, err
	}
	var hasAudience bool
	if e.audiences, hasAudience = m.list(mapAudience, whole); m.err == nil && !hasAudience {
		return nil, invalid("has no valid audience (aud)")
	}
	// RFC 9068's media type decides it; without that, the claims must show it.
	isAccess := mediaType == accessJWT || mediaType == plainJWT && m.holds(mapAccessToken)
	if m.err == nil && (!isAccess || claims["at_hash"] != nil || claims["c_hash"] != nil || claims["token_use"].GetStringValue() == "id") {
		return nil, invalid("looks like an ID token or another kind of JWT, or names no client")
	}

	token := &e.token
	token.Issuer = t.Issuer.Issuer
	token.ScopePrefix = t.scopePrefix(claims["aud"].GetStringValue())
	tenant := mappedAs[*structpb.Value_StringValue](m, mapTenant)
	roles, hasRoles := m.list(mapRoles, whole)
	token.Subject = &pdpv1.Subject{Tenant: tenant.GetStringValue(), Roles: roles, Attributes: m.object(mapAttributes)}
	token.Unknown = identity.Unknown{Roles: !hasRoles, Tenant: tenant == nil}
	subject, client := m.text(mapSubject), m.text(mapClient)
	scopes, scoped := m.list(mapScopes, spaced)
	if id := m.text(mapTokenID); id != "" {
		token.IDs = []string{id}
	}
	// A client that is its own subject is a machine.
	isPerson := t.People != nil && slices.Contains(e.audiences, t.People.Audience) && slices.Contains(t.People.Clients, client) &&
		claims["act"] == nil && subject != client && m.holds(mapUser)
	if m.err != nil {
		return nil, m.err
	}
	if subject == "" {
		return nil, invalid("names no subject")
	}
	if token.Subject.Id, err = t.id(subject); err != nil {
		return nil, err
	}
	var chain []*pdpv1.Hop
	if token.Actor, chain, err = t.agents(claims["act"], client); err != nil {
		return nil, err
	}
	details, err := authorizationDetails(claims["authorization_details"])
	if err != nil {
		return nil, err
	}
	if scoped && !onlyOpenID(scopes) || claims["authorization_details"] != nil || len(chain) > 0 {
		token.Delegation = &pdpv1.Delegation{
			Scopes: scopes, AuthorizationDetails: details, Chain: chain, ExpiresAt: timestamppb.New(token.Expires),
		}
	}
	if err := e.measure(); err != nil {
		return nil, err
	}
	if isPerson {
		e.person = t.People.caller(token)
	}
	return e, nil
}

// onlyOpenID reports whether the scopes are those of a plain sign-in, which say nothing about what an agent may do. An
// empty list is not: whoever issued it granted nothing.
func onlyOpenID(scopes []string) bool {
	return len(scopes) > 0 && !slices.ContainsFunc(scopes, func(scope string) bool {
		return scope != "openid" && scope != "profile" && scope != "email" && scope != "offline_access"
	})
}

// validity reads when, for whom and on what proof a token may be used.
func validity(claims map[string]*structpb.Value) (*verified, error) {
	if claims["cnf"] != nil {
		return nil, invalid("is bound to its sender (cnf), and no proof of that was checked")
	}
	e := new(verified)
	var ok bool
	if e.token.Expires, ok = date(claims["exp"]); !ok {
		return nil, invalid("has no valid expiry (exp)")
	}
	if claims["nbf"] != nil {
		if e.notBefore, ok = date(claims["nbf"]); !ok {
			return nil, invalid("has a malformed nbf")
		}
		e.notBefore = e.notBefore.Add(-clockSkew)
	}
	return e, nil
}

func date(value *structpb.Value) (time.Time, bool) {
	number, ok := value.GetKind().(*structpb.Value_NumberValue)
	if !ok || number.NumberValue < 0 || number.NumberValue > lastSecond {
		return time.Time{}, false
	}
	seconds, fraction := math.Modf(number.NumberValue)
	return time.Unix(int64(seconds), int64(fraction*1e9)).UTC(), true
}

func whole(text string) []string { return []string{text} }

// spaced splits at U+0020 alone, as RFC 6749 does: other white space must not make two scopes of one.
func spaced(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ' ' })
}

// agents returns the current agent and those before it, earliest first. RFC 8693 nests each earlier one in the next.
func (t *trusted) agents(act *structpb.Value, client string) (actor *pdpv1.Actor, chain []*pdpv1.Hop, err error) {
	var latestFirst []string
	for act != nil {
		entry := act.GetStructValue().GetFields()
		id := entry["sub"].GetStringValue()
		if id == "" {
			return nil, nil, invalid("has a malformed act claim: each entry must be an object with a sub")
		}
		latestFirst, act = append(latestFirst, id), entry["act"]
	}
	if client != "" && !slices.Contains(latestFirst, client) {
		latestFirst = append(latestFirst, client)
	}
	if len(latestFirst) == 0 {
		return nil, nil, invalid("names no client and no actor")
	}
	for _, own := range slices.Backward(latestFirst) {
		if actor != nil {
			chain = append(chain, &pdpv1.Hop{Actor: actor})
		}
		actor = new(pdpv1.Actor)
		if actor.Id, err = t.id(own); err != nil {
			return nil, nil, err
		}
	}
	return actor, chain, nil
}

func authorizationDetails(claim *structpb.Value) ([]*structpb.Struct, error) {
	wellFormed := claim == nil || claim.GetListValue() != nil
	var details []*structpb.Struct
	for _, item := range claim.GetListValue().GetValues() {
		entry := item.GetStructValue()
		wellFormed = wellFormed && entry.GetFields()["type"].GetStringValue() != ""
		if actions := entry.GetFields()["actions"]; actions != nil {
			_, ok := texts(actions, whole)
			wellFormed = wellFormed && ok && actions.GetListValue() != nil
		}
		details = append(details, entry)
	}
	if !wellFormed {
		return nil, invalid("has malformed authorization_details: it must list objects, each with a type and any actions as a list")
	}
	return details, nil
}
