package condition

import (
	"errors"
	"fmt"
	"maps"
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
	// Defaults has the defaults in Shape stand in for the fields that Struct lacks, at any depth.
	Defaults bool

	vars *Vars
}

func (o *Object) in(vars *Vars) mapping[*Object] {
	o.vars = vars
	return mapping[*Object]{o}
}

func (o *Object) field(name string) (any, bool) {
	if o.vars.Watcher != nil {
		o.vars.Watcher.Look(name)
	}
	value, found := o.Struct.GetFields()[name]
	if !found && o.Defaults {
		value = o.Shape.DefaultOf(name)
		found = value != nil
	}
	if !found {
		return nil, false
	}
	if _, null := value.GetKind().(*structpb.Value_NullValue); null {
		o.vars.null = name
	}
	return place{o.Shape.Field(name), o.vars, o.Defaults}.convert(value), true
}

// names is sorted so that a loop over a map gives the same answer every time.
func (o *Object) names() []string {
	if o.vars.Watcher != nil {
		o.vars.Watcher.Look(AnyKey)
	}
	key := listed{o.Struct, nil}
	if o.Defaults {
		key.defaults = o.Shape
	}
	names, known := o.vars.keys[key]
	if !known {
		if o.vars.keys == nil {
			o.vars.keys = map[listed][]string{}
		}
		names = slices.Collect(maps.Keys(o.Struct.GetFields()))
		if key.defaults != nil {
			for name, field := range key.defaults.Fields {
				if field.Default != nil {
					names = append(names, name)
				}
			}
		}
		slices.Sort(names)
		names = slices.Compact(names)
		o.vars.keys[key] = names
	}
	return names
}

// listed is an object whose names have been listed, with the shape whose defaults count among them, if any do.
type listed struct {
	object   *structpb.Struct
	defaults *schema.Shape
}

var errLongNumber = errors.New("it reads a number that cannot be compared exactly, such as one beyond ±(2^53 − 1)")

// place converts the values found at one place in an object.
type place struct {
	shape *schema.Shape
	vars  *Vars
	// defaults is Object.Defaults.
	defaults bool
}

// NativeToValue implements types.Adapter, for the items of a list.
func (p place) NativeToValue(value any) ref.Val {
	if v, ok := value.(*structpb.Value); ok {
		return p.convert(v)
	}
	return types.DefaultTypeAdapter.NativeToValue(value)
}

func (p place) convert(value *structpb.Value) ref.Val {
	if p.shape != nil && p.shape.Types&schema.TypeOf(value) == 0 && (p.vars.Watcher == nil || !p.vars.Watcher.StandsIn(value)) {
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
		return mapping[*Object]{&Object{k.StructValue, p.shape, p.defaults, p.vars}}
	case *structpb.Value_ListValue:
		return types.NewDynamicList(place{p.shape.Item(), p.vars, p.defaults}, k.ListValue.GetValues())
	default:
		return types.NullValue
	}
}

// mapping makes a CEL map of anything with named fields. It is one pointer wide, so it costs no allocation.
type mapping[T interface {
	field(name string) (any, bool)
	names() []string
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

func (m mapping[T]) Size() ref.Val { return types.Int(len(m.of.names())) }

func (m mapping[T]) Iterator() traits.Iterator {
	return types.NewStringList(types.DefaultTypeAdapter, m.of.names()).Iterator()
}

func (m mapping[T]) Type() ref.Type { return types.MapType }

// plain copies the top level into CEL's own map, for the operations that go over all of it anyway.
func (m mapping[T]) plain() traits.Mapper {
	fields := map[string]any{}
	for _, name := range m.of.names() {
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
