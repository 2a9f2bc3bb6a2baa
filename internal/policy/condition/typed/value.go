package typed

import (
	"errors"
	"reflect"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

var (
	pathType  = types.NewObjectType("<path>")
	urlType   = types.NewObjectType("<url>")
	emailType = types.NewObjectType("<email>")
	shellType = types.NewObjectType("<shell>")

	words = types.NewListType(types.StringType)
	// fieldTypes has the fields of each of the types, under its name.
	fieldTypes = map[string]map[string]*types.Type{
		pathType.TypeName():  {},
		urlType.TypeName():   {"scheme": types.StringType, "host": types.StringType, "port": types.IntType, "path": types.StringType},
		emailType.TypeName(): {"local": types.StringType, "domain": types.StringType},
		shellType.TypeName(): {"commands": types.NewListType(words), "reads": words, "writes": words},
	}
)

// provider shows the types to CEL's checker.
type provider struct{ types.Provider }

func (p provider) FindStructType(name string) (*types.Type, bool) {
	if fieldTypes[name] != nil {
		return types.NewTypeTypeWithParam(types.NewObjectType(name)), true
	}
	return p.Provider.FindStructType(name)
}

func (p provider) FindStructFieldType(name, field string) (*types.FieldType, bool) {
	if fields := fieldTypes[name]; fields != nil {
		return &types.FieldType{Type: fields[field]}, fields[field] != nil
	}
	return p.Provider.FindStructFieldType(name, field)
}

// Value is parsed text as a CEL value.
type Value struct {
	kind *types.Type
	// text is a path's resolved form, and for the other kinds what was parsed.
	text string
	path filePath
	// fields may hold errors, each of which matters only to an expression that reads that field.
	fields map[string]ref.Val
}

// Len returns the length of the value's text, which bounds the work of an operation on it.
func (v *Value) Len() int { return len(v.text) }

// Get implements traits.Indexer.
func (v *Value) Get(name ref.Val) ref.Val {
	field, _ := name.(types.String)
	if value := v.fields[string(field)]; value != nil {
		return value
	}
	return types.NoSuchOverloadErr()
}

// IsSet implements traits.FieldTester. It is an error for a field that cannot be read, which is not the same as absent.
func (v *Value) IsSet(name ref.Val) ref.Val {
	if value := v.Get(name); types.IsError(value) {
		return value
	}
	return types.True
}

// Equal implements ref.Val. Comparisons are refused at load, because CEL's != and in take an error here for "different".
func (v *Value) Equal(ref.Val) ref.Val { return types.NoSuchOverloadErr() }

// ConvertToNative implements ref.Val.
func (v *Value) ConvertToNative(reflect.Type) (any, error) {
	return nil, errors.New("a parsed value has no JSON form")
}

// ConvertToType implements ref.Val.
func (v *Value) ConvertToType(t ref.Type) ref.Val {
	if t == types.TypeType {
		return v.kind
	}
	return types.NoSuchOverloadErr()
}

// Type implements ref.Val.
func (v *Value) Type() ref.Type { return v.kind }

// Value implements ref.Val. It is what an explanation shows.
func (v *Value) Value() any { return v.text }

func pathValue(p filePath, err error) ref.Val {
	return orError(&Value{kind: pathType, text: p.String(), path: p}, err)
}

func urlValue(text string) ref.Val {
	u, err := parseURL(text)
	var port ref.Val = types.Int(u.port)
	if u.port == 0 {
		port = types.WrapErr(Error("a URL has no port, and its scheme has no usual one"))
	}
	return orError(&Value{kind: urlType, text: text, fields: map[string]ref.Val{
		"scheme": types.String(u.scheme), "host": types.String(u.host), "port": port, "path": orError(types.String(u.path), u.pathErr),
	}}, err)
}

func emailValue(text string) ref.Val {
	address, err := parseEmail(text)
	return orError(&Value{kind: emailType, text: text, fields: map[string]ref.Val{
		"local": types.String(address.local), "domain": types.String(address.domain),
	}}, err)
}

func shellValue(text string) ref.Val {
	line, err := parseShell(text)
	if err != nil {
		return types.WrapErr(err)
	}
	list := func(items []string, err error) ref.Val {
		return orError(types.NewStringList(types.DefaultTypeAdapter, items), err)
	}
	commands := make([]ref.Val, len(line.commands))
	for i, command := range line.commands {
		commands[i] = list(command, nil)
	}
	return &Value{kind: shellType, text: text, fields: map[string]ref.Val{
		"commands": types.NewRefValList(types.DefaultTypeAdapter, commands),
		"reads":    list(line.located(line.reads)), "writes": list(line.located(line.writes)),
	}}
}

func orError(value ref.Val, err error) ref.Val {
	if err != nil {
		return types.WrapErr(err)
	}
	return value
}

func answer(holds bool, err error) ref.Val { return orError(types.Bool(holds), err) }
