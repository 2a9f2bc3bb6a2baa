package tokens

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/ext"
	"google.golang.org/protobuf/types/known/structpb"
)

// costLimit bounds one mapping's work, in CEL's units.
const costLimit = 200_000

var language = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("claims", cel.MapType(cel.StringType, cel.DynType)),
		cel.OptionalTypes(), ext.Strings(), ext.Lists(ext.ListsMaxRangeSize(costLimit/10)), ext.Sets(),
		cel.CrossTypeNumericComparisons(true), cel.ASTValidators(cel.ValidateRegexLiterals()))
})

// mapping has a program for each of Mappings.
type mapping map[string]cel.Program

func newMapping(preset string, overrides map[string]string) (mapping, error) {
	if preset != "" && presets[preset] == nil {
		return nil, fmt.Errorf("unknown preset %q", preset)
	}
	sources := maps.Clone(standard)
	maps.Copy(sources, presets[preset])
	maps.Copy(sources, overrides)
	m := mapping{}
	for name, source := range sources {
		var err error
		if m[name], err = compile(name, source); err != nil {
			return nil, fmt.Errorf("claims.%s: %w", name, err)
		}
	}
	return m, nil
}

// CheckMapping says what is wrong with source as the mapping of this name.
func CheckMapping(name, source string) error {
	program, err := compile(name, source)
	if err != nil || name != mapAccessToken {
		return err
	}
	idToken := map[string]any{"iss": "https://issuer.example", "sub": "user", "aud": "client", "iat": 1.0, "exp": 2.0}
	if (mapping{name: program}).on(idToken).holds(name) {
		return errors.New(`this is true for an ID token too; test a claim that only access tokens have, as in has(claims.scope)`)
	}
	return nil
}

func compile(name, source string) (cel.Program, error) {
	if standard[name] == "" {
		return nil, errors.New("there is no such mapping")
	}
	env, err := language()
	if err != nil {
		return nil, err
	}
	tree, issues := env.Compile(source)
	if issues.Err() != nil {
		return nil, fmt.Errorf("%s; expected CEL such as claims.org_id, or '\"acme\"' for fixed text", issues.Errors()[0].Message)
	}
	result := tree.OutputType()
	if result.TypeName() == types.OptionalType.TypeName() {
		result = result.Parameters()[0]
	}
	if kinds, want := expected(name); result.Kind() != types.DynKind && !slices.Contains(kinds, result.Kind()) {
		return nil, fmt.Errorf("the expression must give %s, and gives %s", want, result)
	}
	return env.Program(tree, cel.CostLimit(costLimit))
}

// expected returns what a mapping may give, as kinds and in words.
func expected(name string) ([]types.Kind, string) {
	switch name {
	case mapRoles, mapScopes, mapAudience:
		return []types.Kind{types.StringKind, types.ListKind}, "text or a list of text"
	case mapAttributes:
		return []types.Kind{types.MapKind}, "a map"
	case mapAccessToken, mapUser:
		return []types.Kind{types.BoolKind}, "true or false"
	default:
		return []types.Kind{types.StringKind}, "text"
	}
}

// mapped evaluates mappings on one token's claims. After a failure, which err keeps, it gives zero values.
type mapped struct {
	mapping mapping
	vars    map[string]any
	// partial says that the issuer has left some claims out of the token.
	partial bool
	err     error
}

// on gives null to each claim that the issuer says it has left out, as OpenID Connect's _claim_names and Entra's
// hasgroups do. Read as absent, the groups of someone who has too many would escape every rule that restricts them.
func (m mapping) on(claims map[string]any) *mapped {
	all := map[string]any{}
	elsewhere, _ := claims["_claim_names"].(map[string]any)
	for name := range elsewhere {
		all[name] = nil
	}
	if has := claims["hasgroups"]; has == true || has == "true" {
		all["groups"] = nil
	}
	maps.Copy(all, claims)
	return &mapped{mapping: m, vars: map[string]any{"claims": all}, partial: len(all) > len(claims)}
}

// fail leaves out CEL's own error, which may quote a claim.
func (m *mapped) fail(name string) {
	if m.err == nil {
		_, want := expected(name)
		if m.partial {
			want += "; its issuer has left claims out of it, as happens to someone in too many groups"
		}
		m.err = invalid("has claims for which the %s mapping does not give %s", name, want)
	}
}

// value returns nil for an optional with no value.
func (m *mapped) value(name string) *structpb.Value {
	if m.err != nil {
		return nil
	}
	out, _, err := m.mapping[name].Eval(m.vars)
	if optional, ok := out.(*types.Optional); ok && !optional.HasValue() {
		return nil
	}
	var native any
	if err == nil {
		native, err = out.ConvertToNative(reflect.TypeFor[*structpb.Value]())
	}
	value, ok := native.(*structpb.Value)
	if err != nil || !ok {
		m.fail(name)
		return nil
	}
	return value
}

// mappedAs returns a mapping's value if it has one of the kind K. Any other kind, null included, is a failure.
func mappedAs[K any](m *mapped, name string) *structpb.Value {
	value := m.value(name)
	if _, ok := value.GetKind().(K); value != nil && !ok {
		m.fail(name)
	}
	return value
}

func (m *mapped) text(name string) string {
	return mappedAs[*structpb.Value_StringValue](m, name).GetStringValue()
}

func (m *mapped) holds(name string) bool {
	return mappedAs[*structpb.Value_BoolValue](m, name).GetBoolValue()
}

func (m *mapped) object(name string) *structpb.Struct {
	return mappedAs[*structpb.Value_StructValue](m, name).GetStructValue()
}

// list reads a list of text, or one text that split divides.
func (m *mapped) list(name string, split func(string) []string) (items []string, present bool) {
	value := m.value(name)
	if value == nil {
		return nil, false
	}
	items, ok := texts(value, split)
	if !ok {
		m.fail(name)
	}
	return items, true
}

func texts(value *structpb.Value, split func(string) []string) (items []string, ok bool) {
	if text, ok := value.GetKind().(*structpb.Value_StringValue); ok {
		return split(text.StringValue), true
	}
	for _, item := range value.GetListValue().GetValues() {
		if _, ok := item.GetKind().(*structpb.Value_StringValue); !ok {
			return nil, false
		}
		items = append(items, item.GetStringValue())
	}
	return items, value.GetListValue() != nil
}
