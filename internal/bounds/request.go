package bounds

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"buf.build/go/protovalidate"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/fault"
)

// MaxRequestBytes is the size of the largest request, and of a batch with its defaults filled in.
const MaxRequestBytes = 4 << 20

// Validate checks a message against the bounds in its proto definition.
func Validate(m proto.Message) error {
	if quick, ok := m.(interface{ PlainlyValid() bool }); ok && quick.PlainlyValid() {
		return nil
	}
	err := protovalidate.Validate(m, validation...)
	if invalid, ok := errors.AsType[*protovalidate.ValidationError](err); ok && len(invalid.Violations) > 0 {
		v := invalid.Violations[0].Proto
		problem := strings.TrimPrefix(v.GetMessage(), "value ")
		if problem == "must be at least 1 bytes" {
			problem = "must not be empty"
		}
		return fault.InvalidArgument.Errorf("%s: %s", protovalidate.FieldPathString(v.GetField()), problem)
	}
	if err != nil {
		return fmt.Errorf("validate a request: %w", err)
	}
	return nil
}

// isOutsideObject keeps protovalidate from walking through objects, which is slow. No validation rule applies to an
// object's members, or to a field that holds a single object.
func isOutsideObject(_ protoreflect.Message, d protoreflect.Descriptor) bool {
	field, ok := d.(protoreflect.FieldDescriptor)
	return !ok || field != objectFields && (field.Message() != objectType || field.IsList())
}

var (
	objectType   = new(structpb.Struct).ProtoReflect().Descriptor()
	objectFields = objectType.Fields().Get(0)
	validation   = []protovalidate.ValidationOption{protovalidate.WithFailFast(), protovalidate.WithFilter(protovalidate.FilterFunc(isOutsideObject))}
)

// CheckDecideRequest makes the checks that the request's proto definition cannot express.
func CheckDecideRequest(req *pdpv1.DecideRequest) error {
	if err := CheckIdentity(req); err != nil {
		return err
	}
	return cmp.Or(
		CheckObjects("data", req.GetData()), CheckObjects("arguments", req.GetArguments()),
		CheckObjects("context", req.GetContext()), CheckObjects("call", req.GetCall()))
}

// Claim is a request that says whom it is for.
type Claim interface {
	GetSubject() *pdpv1.Subject
	GetActor() *pdpv1.Actor
	GetDelegation() *pdpv1.Delegation
	GetAccessToken() string
}

// CheckIdentity checks that the parts of a request's identity fit together and are within their bounds.
func CheckIdentity(c Claim) error {
	subject, actor, d := c.GetSubject(), c.GetActor(), c.GetDelegation()
	switch {
	case c.GetAccessToken() != "" && (subject != nil || actor != nil || d != nil):
		return fault.InvalidArgument.Errorf("send either access_token, or subject, actor and delegation; not both")
	case d != nil && actor == nil:
		return fault.InvalidArgument.Errorf("a delegation needs an actor: the agent that holds it")
	case d.GetExpiresAt() != nil && !d.GetExpiresAt().IsValid():
		return fault.InvalidArgument.Errorf("delegation.expires_at is not a valid time")
	}
	err := cmp.Or(CheckObjects("subject.attributes", subject.GetAttributes()), CheckObjects("authorization_details", d.GetAuthorizationDetails()...))
	for _, hop := range d.GetChain() {
		err = cmp.Or(err, CheckObjects("authorization_details", hop.GetAuthority().GetAuthorizationDetails()...))
	}
	return err
}

// CheckObjects checks objects against the limits on nesting and numbers. Its error calls them name.
func CheckObjects(name string, objects ...*structpb.Struct) error {
	for _, object := range objects {
		if problem := Problem(object, MaxNesting); problem != "" {
			return fault.InvalidArgument.Errorf("%s %s", name, problem)
		}
	}
	return nil
}
