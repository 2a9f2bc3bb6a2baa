package authorize_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"buf.build/go/protovalidate"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/testseed"
)

// fillNearBounds sets some of a message's fields, to sizes that are now and then on either side of a bound.
func fillNearBounds(random *rand.Rand, m protoreflect.Message, depth int) {
	size := func(bounds ...int) int {
		if random.IntN(12) > 0 {
			return 1
		}
		return max(bounds[random.IntN(len(bounds))]+random.IntN(2), 0)
	}
	for i := range m.Descriptor().Fields().Len() {
		field := m.Descriptor().Fields().Get(i)
		if random.IntN(3) == 0 || field.IsMap() || field.Kind() != protoreflect.StringKind && field.Message() == nil {
			continue
		}
		one := func(empty protoreflect.Value, depth int) protoreflect.Value {
			if field.Message() == nil {
				return protoreflect.ValueOfString(strings.Repeat("a", size(-1, 256, 1024, 4096, 65536)))
			}
			if depth < 5 && field.Message().ParentFile().Package() == "pdp.v1" {
				fillNearBounds(random, empty.Message(), depth+1)
			}
			return empty
		}
		if !field.IsList() {
			m.Set(field, one(m.NewField(field), depth))
			continue
		}
		list := m.Mutable(field).List()
		item := one(list.NewElement(), depth)
		for range size(0, 16, []int{1000, 10000, 16, 16, 16, 16}[depth]) {
			list.Append(item)
		}
	}
}

func TestPlainlyValidAgreesWithProtovalidate(t *testing.T) {
	vouched, refused, seed := 0, 0, testseed.Get(t)
	protoregistry.GlobalTypes.RangeMessages(func(kind protoreflect.MessageType) bool {
		random := rand.New(rand.NewPCG(seed, uint64(len(kind.Descriptor().Name()))))
		for range 40 {
			m := kind.New()
			quick, generated := m.Interface().(interface{ PlainlyValid() bool })
			if !generated {
				return true
			}
			fillNearBounds(random, m, 0)
			if !quick.PlainlyValid() {
				refused++
			} else if vouched++; protovalidate.Validate(m.Interface()) != nil {
				t.Errorf("%s: vouched for %v", kind.Descriptor().Name(), protovalidate.Validate(m.Interface()))
			}
		}
		return true
	})
	if vouched < 300 || refused < 300 {
		t.Errorf("the inputs are one-sided: %d vouched for, %d not", vouched, refused)
	}
	usual := &pdpv1.DecideRequest{Subject: &pdpv1.Subject{Id: "ana", Roles: []string{"member"}}, Actor: &pdpv1.Actor{Id: "bot"}, Permission: "post.read"}
	if !(&pdpv1.DecideBatchRequest{Defaults: usual, Requests: []*pdpv1.DecideRequest{usual}}).PlainlyValid() {
		t.Error("a usual request is left to protovalidate; teach the generator the rule that was added")
	}
}
