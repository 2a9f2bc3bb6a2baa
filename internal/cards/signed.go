package cards

import (
	"encoding/json"
	"iter"
	"slices"

	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"
)

// SignedForms yields each form of a card that its signer may have signed, as the A2A specification and its SDKs differ
// on that. A form can lack members of the card, so a verifier must read the form that was signed, and not the card.
func SignedForms(card []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		offer := func(form *structpb.Value) bool {
			text, err := json.Marshal(form.AsInterface())
			return err != nil || yield(text)
		}
		// The Go SDK signs the card as it is. A card of A2A 0.3 has no protobuf form, and is signed without its empty values.
		var whole structpb.Value
		if !yield(card) || protojson.Unmarshal(card, &whole) != nil || !offer(object(pruned(&whole))) {
			return
		}
		// The other forms have only the members of A2A 1.0, without those that are at their protobuf default.
		var parsed a2apb.AgentCard
		if (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(card, &parsed) != nil {
			return
		}
		var known structpb.Value
		if text, err := protojson.Marshal(&parsed); err != nil || protojson.Unmarshal(text, &known) != nil {
			return
		}
		// The Python and JavaScript SDKs go on to drop every empty value. The specification keeps the required ones.
		if offer(object(pruned(&known))) {
			addRequired(&known, parsed.ProtoReflect().Descriptor())
			offer(&known)
		}
	}
}

// addRequired gives a message's JSON form, at every depth, an empty value for each required member that it lacks.
func addRequired(v *structpb.Value, message protoreflect.MessageDescriptor) {
	present := v.GetStructValue().GetFields()
	if present == nil || message == nil || message.ParentFile().Package() == "google.protobuf" {
		return
	}
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		switch value := present[field.JSONName()]; {
		case value == nil:
			members(present).set(field.JSONName(), emptyIfRequired(field))
		case field.IsMap():
			for _, item := range value.GetStructValue().GetFields() {
				addRequired(item, field.MapValue().Message())
			}
		case field.IsList():
			for _, item := range value.GetListValue().GetValues() {
				addRequired(item, field.Message())
			}
		default:
			addRequired(value, field.Message())
		}
	}
}

func emptyIfRequired(field protoreflect.FieldDescriptor) *structpb.Value {
	behaviours, _ := proto.GetExtension(field.Options(), annotations.E_FieldBehavior).([]annotations.FieldBehavior)
	switch {
	case !slices.Contains(behaviours, annotations.FieldBehavior_REQUIRED):
		return nil
	case field.IsList():
		return list()
	case field.Kind() == protoreflect.StringKind:
		return text("")
	default:
		return object(members{})
	}
}
