package condition

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/jsonvalue"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
)

// Object is a request's object with what its schema declares. CEL reads it in place.
type Object struct {
	Struct *structpb.Struct
	Shape  *schema.Shape
	// Arguments says that the object states what a call is to do, and not facts. At any depth, the defaults in Shape then
	// stand in for the fields that Struct lacks, and a null counts as absent only where the default is null.
	Arguments bool

	vars *Vars
}

func (o *Object) in(vars *Vars) mapping[*Object] {
	o.vars = vars
	return mapping[*Object]{o}
}

// noteSensitive records that an expression has looked into the object, if the object is marked x-sensitive.
func (o *Object) noteSensitive() {
	o.vars.sensitive = o.vars.sensitive || o.Shape.Is(schema.Sensitive)
}

// field gives an error, and false, for a null argument that does not count as absent. Were that found, has() would be true.
func (o *Object) field(name string) (any, bool) {
	o.noteSensitive()
	value, found := o.Struct.GetFields()[name]
	if !found && o.Arguments {
		value = o.Shape.DefaultOf(name)
		found = value != nil
	}
	switch {
	case !found:
		return nil, false
	case !isNull(value):
		return place{o.Shape.Field(name), o.vars, o.Arguments}.convert(value), true
	case o.nullIsAbsent(name):
		o.vars.null = name
		return nil, false
	default:
		return types.WrapErr(nullArgumentError{name}), false
	}
}

func isNull(value *structpb.Value) bool {
	_, null := value.GetKind().(*structpb.Value_NullValue)
	return null
}

func (o *Object) nullIsAbsent(name string) bool {
	field := o.Shape.Field(name)
	return !o.Arguments || field != nil && field.NullDefault
}

func (o *Object) names() (_, unclear []string) { return o.list(false) }

// list returns the names of the fields that are present, and those of the null arguments that do not count as absent. They
// are sorted so that a loop over a map gives the same answer every time.
func (o *Object) list(withNulls bool) (present, unclear []string) {
	o.noteSensitive()
	key := listed{o.Struct, nil, o.Arguments, withNulls}
	if o.Arguments {
		key.shape = o.Shape
	}
	if names, known := o.vars.keys[key]; known {
		return names.present, names.unclear
	}
	fields := o.Struct.GetFields()
	present = make([]string, 0, len(fields))
	for name, value := range fields {
		if withNulls || !isNull(value) {
			present = append(present, name)
		} else if !o.nullIsAbsent(name) {
			unclear = append(unclear, name)
		}
	}
	if key.shape != nil {
		for name, field := range key.shape.Fields {
			if field.Default != nil && fields[name] == nil {
				present = append(present, name)
			}
		}
	}
	slices.Sort(present)
	slices.Sort(unclear)
	if o.vars.keys == nil {
		o.vars.keys = map[listed]listing{}
	}
	o.vars.keys[key] = listing{present, unclear}
	return present, unclear
}

// listed is an object whose names have been listed, with all else that the list depends on.
type listed struct {
	object               *structpb.Struct
	shape                *schema.Shape
	arguments, withNulls bool
}

type listing struct{ present, unclear []string }

var errLongNumber = errors.New("it reads a number that cannot be compared exactly, such as one beyond ±(2^53 − 1)")

// place converts the values found at one place in an object.
type place struct {
	shape *schema.Shape
	vars  *Vars
	// arguments is Object.Arguments.
	arguments bool
}

// NativeToValue implements types.Adapter, for the items of a list.
func (p place) NativeToValue(value any) ref.Val {
	if v, ok := value.(*structpb.Value); ok {
		return p.convert(v)
	}
	return types.DefaultTypeAdapter.NativeToValue(value)
}

func (p place) convert(value *structpb.Value) ref.Val {
	p.vars.sensitive = p.vars.sensitive || p.shape.Is(schema.Sensitive)
	if p.shape != nil && p.shape.Types&schema.TypeOf(value) == 0 {
		// A valid object can have such a field on a branch that does not declare it. Comparing it would give false, and
		// so pass a deny rule. The whole evaluation fails, as CEL passes over an error inside a list or a map.
		p.vars.misfit = fmt.Errorf("a field is not %s, as its schema declares", p.shape.Types)
		return types.WrapErr(p.vars.misfit)
	}
	switch k := jsonvalue.Open(value).GetKind().(type) {
	case *structpb.Value_StringValue:
		return types.String(k.StringValue)
	case *structpb.Value_BoolValue:
		return types.Bool(k.BoolValue)
	case *structpb.Value_NumberValue:
		if jsonvalue.Digits(value) != "" {
			p.vars.misfit = errLongNumber
			return types.WrapErr(errLongNumber)
		}
		// An integer too large for CEL's stays a decimal: converted, it would turn negative and pass under any ceiling.
		if p.shape.WholeNumbers() && math.Abs(k.NumberValue) < 1<<63 {
			return types.Int(k.NumberValue)
		}
		return types.Double(k.NumberValue)
	case *structpb.Value_StructValue:
		return mapping[*Object]{&Object{k.StructValue, p.shape, p.arguments, p.vars}}
	case *structpb.Value_ListValue:
		return types.NewDynamicList(place{p.shape.Item(), p.vars, p.arguments}, k.ListValue.GetValues())
	default:
		return types.NullValue
	}
}

// mapping makes a CEL map of anything with named fields. It is one pointer wide, so it costs no allocation.
type mapping[T interface {
	field(name string) (any, bool)
	// names returns those of the fields that are present, and those of the fields that are neither present nor absent.
	names() (present, unclear []string)
}] struct{ of T }

var _ traits.Mapper = mapping[*Object]{}

// FindStringKey is the interpreter's short cut for a field selection.
func (m mapping[T]) FindStringKey(name string) (any, bool) { return m.of.field(name) }

func (m mapping[T]) Find(key ref.Val) (ref.Val, bool) {
	name, ok := key.(types.String)
	if !ok {
		return types.MaybeNoSuchOverloadErr(key), false
	}
	value, found := m.of.field(string(name))
	converted, _ := value.(ref.Val)
	return converted, found
}

func (m mapping[T]) Get(key ref.Val) ref.Val {
	if value, _ := m.Find(key); value != nil {
		return value
	}
	return types.NewErr("no such key: %v", key)
}

func (m mapping[T]) Contains(key ref.Val) ref.Val {
	value, found := m.Find(key)
	if !found && value != nil {
		return value
	}
	return types.Bool(found)
}

// all returns the names for an operation that needs every one. An unclear name fails the whole evaluation, because CEL
// would take an error in a map's size to mean that two maps differ.
func (m mapping[T]) all() []string {
	present, unclear := m.of.names()
	if object, ok := any(m.of).(*Object); ok && unclear != nil {
		object.vars.misfit = nullArgumentError{unclear[0]}
	}
	return present
}

func (m mapping[T]) Size() ref.Val { return types.Int(len(m.all())) }

// Iterator ends with an error for each unclear name.
func (m mapping[T]) Iterator() traits.Iterator {
	present, unclear := m.of.names()
	if unclear == nil {
		return types.NewStringList(types.DefaultTypeAdapter, present).Iterator()
	}
	keys := make([]ref.Val, 0, len(present)+len(unclear))
	for _, name := range present {
		keys = append(keys, types.String(name))
	}
	for _, name := range unclear {
		keys = append(keys, types.WrapErr(nullArgumentError{name}))
	}
	return types.NewRefValList(types.DefaultTypeAdapter, keys).Iterator()
}

func (m mapping[T]) Type() ref.Type { return types.MapType }

// plain copies the top level into CEL's own map, for the operations that go over all of it anyway.
func (m mapping[T]) plain() traits.Mapper {
	fields := map[string]any{}
	for _, name := range m.all() {
		fields[name], _ = m.of.field(name)
	}
	return types.NewStringInterfaceMap(types.DefaultTypeAdapter, fields)
}

func (m mapping[T]) Equal(other ref.Val) ref.Val {
	if o, ok := other.(traits.Mapper); !ok || o.Size() != m.Size() {
		return types.False
	}
	return m.plain().Equal(other)
}

func (m mapping[T]) ConvertToNative(t reflect.Type) (any, error) { return m.plain().ConvertToNative(t) }

func (m mapping[T]) ConvertToType(t ref.Type) ref.Val { return m.plain().ConvertToType(t) }

func (m mapping[T]) Value() any { return m.plain().Value() }
