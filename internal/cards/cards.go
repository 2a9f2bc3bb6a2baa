// Package cards renders A2A Agent Cards: it leaves out skills, and says on the rest which scope each one needs. It works
// on a card's JSON form, so that what it does not know of passes through.
package cards

import (
	"maps"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/fault"
)

// SkillExtension is the extension by which a card says that a message names its skill in metadata.skillId.
const SkillExtension = "urn:agentpdp:a2a:skill-id:v1"

// Skill is what a card is to say of one skill.
type Skill struct {
	Scope string
	// Description is that of the scope.
	Description string
	Shown       bool
}

type members map[string]*structpb.Value

// object and list make a value's three parts in one allocation, since a card has thousands.
func object(m members) *structpb.Value {
	v := new(struct {
		value structpb.Value
		kind  structpb.Value_StructValue
		inner structpb.Struct
	})
	v.value.Kind, v.kind.StructValue, v.inner.Fields = &v.kind, &v.inner, m
	return &v.value
}

func list(items ...*structpb.Value) *structpb.Value {
	v := new(struct {
		value structpb.Value
		kind  structpb.Value_ListValue
		inner structpb.ListValue
	})
	v.value.Kind, v.kind.ListValue, v.inner.Values = &v.kind, &v.inner, items
	return &v.value
}

func text(s string) *structpb.Value { return structpb.NewStringValue(s) }

// copyOf returns the members of an object, to be changed.
func copyOf(v *structpb.Value) members {
	m := make(members, len(v.GetStructValue().GetFields())+2)
	maps.Copy(m, v.GetStructValue().GetFields())
	return m
}

// SkillIDs returns the ids of a card's skills, in order. It fails if the card is not one that can be rendered.
func SkillIDs(card *structpb.Struct) ([]string, error) {
	if _, known := dialectOf(card); !known {
		return nil, fault.InvalidArgument.Errorf("card must be an A2A card in JSON form, with supportedInterfaces (1.0) or url (0.3)")
	}
	skills, given := card.GetFields()["skills"]
	if _, null := skills.GetKind().(*structpb.Value_NullValue); given && !null && skills.GetListValue() == nil {
		return nil, fault.InvalidArgument.Errorf("card.skills must be a list")
	}
	var ids []string
	seen := map[string]bool{}
	for i, skill := range skills.GetListValue().GetValues() {
		id := skill.GetStructValue().GetFields()["id"].GetStringValue()
		if id == "" || seen[id] {
			return nil, fault.InvalidArgument.Errorf("card.skills[%d] needs an id of its own", i)
		}
		ids, seen[id] = append(ids, id), true
	}
	return ids, nil
}

// Render returns a card that SkillIDs accepts, with only the skills that are shown, and unsigned. skills are in the
// card's order. The card itself is not changed, and shares values with the result.
func Render(card *structpb.Struct, skills []Skill, schemes Schemes) *structpb.Struct {
	d, _ := dialectOf(card)
	out := pruned(structpb.NewStructValue(card), "skills", "signatures", "security", "securityRequirements", "supportsAuthenticatedExtendedCard")
	shown, hidden := make(map[string]string, len(skills)), map[string]bool{}
	requirements := make(map[string]*structpb.Value, len(skills))
	var kept, anyOf []*structpb.Value
	for i, source := range card.GetFields()["skills"].GetListValue().GetValues() {
		s := skills[i]
		if !s.Shown {
			hidden[s.Scope] = true
			continue
		}
		if requirements[s.Scope] == nil {
			alternatives := schemes.requirements(d, s.Scope)
			requirements[s.Scope], shown[s.Scope] = list(alternatives...), s.Description
			anyOf = append(anyOf, alternatives...)
		}
		skill := pruned(source, "security", "securityRequirements")
		skill[d.requirements] = requirements[s.Scope]
		d.complete(skill, []string{"name", "description"}, "tags")
		kept = append(kept, object(skill))
	}
	if len(kept) > 0 {
		// Clients look here to learn that they should send a token. Any one of the scopes is of use.
		out["skills"], out[d.requirements] = list(kept...), list(anyOf...)
	}
	out["securitySchemes"] = schemes.render(d, shown, hidden)

	capabilities := copyOf(out["capabilities"])
	capabilities["extensions"] = withSkillExtension(capabilities["extensions"])
	if out["capabilities"] = object(capabilities); d.legacy {
		out["supportsAuthenticatedExtendedCard"] = structpb.NewBoolValue(true)
	} else {
		capabilities["extendedAgentCard"] = structpb.NewBoolValue(true)
	}
	d.complete(out, []string{"name", "description", "version"}, "skills", "defaultInputModes", "defaultOutputModes")
	return &structpb.Struct{Fields: out}
}

func withSkillExtension(extensions *structpb.Value) *structpb.Value {
	var all []*structpb.Value
	declared := false
	for _, source := range extensions.GetListValue().GetValues() {
		extension := copyOf(source)
		// Some SDKs sign a false here, and others leave it out.
		if !extension["required"].GetBoolValue() {
			delete(extension, "required")
		}
		if len(extension) == 0 {
			continue // Nor do they agree on an empty object.
		}
		all, declared = append(all, object(extension)), declared || extension["uri"].GetStringValue() == SkillExtension
	}
	if !declared {
		all = append(all, object(members{
			"uri": text(SkillExtension), "description": text("Name the skill that a message is for in its metadata, as skillId."),
		}))
	}
	return list(all...)
}
