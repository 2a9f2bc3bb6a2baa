package typed

import (
	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
)

// Library declares this package's functions, with cel-go's network, regex and bindings extensions. It must come after
// cel.OptionalTypes and any other option that registers a type.
func Library() cel.EnvOption { return cel.Lib(library{}) }

// Parses reports whether a function is one of this package's, whose work grows with the text of its operands.
func Parses(function string) bool {
	switch function {
	case "path", "within", "is", "glob", "url", "email", "shell", "inDomain", "isIP":
		return true
	}
	return false
}

type library struct{}

func (library) ProgramOptions() []cel.ProgramOption { return nil }

func (library) CompileOptions() []cel.EnvOption {
	text := []*cel.Type{cel.StringType}
	return []cel.EnvOption{
		ext.Network(), ext.Regex(), ext.Bindings(),
		cel.Function("path",
			cel.Overload("path_string", text, pathType, fromText(func(s string) ref.Val { return pathValue(parsePath(s)) })),
			cel.Overload("path_string_string", []*cel.Type{cel.StringType, cel.StringType}, pathType, cel.BinaryBinding(resolve)),
			cel.Overload("path_string_path", []*cel.Type{cel.StringType, pathType}, pathType, cel.BinaryBinding(resolve))),
		pathTest("within", parsePath, filePath.within, cel.StringType, pathType),
		pathTest("is", parsePath, filePath.is, cel.StringType, pathType),
		pathTest("glob", parsePattern, filePath.glob, cel.StringType),
		cel.Function("string", cel.Overload("path_to_string", []*cel.Type{pathType}, cel.StringType,
			cel.UnaryBinding(func(p ref.Val) ref.Val { return types.String(textOf(p)) }))),
		cel.Function("url", cel.Overload("url_string", text, urlType, fromText(urlValue))),
		cel.Function("email", cel.Overload("email_string", text, emailType, fromText(emailValue))),
		cel.Function("shell", cel.Overload("shell_string", text, shellType, fromText(shellValue))),
		cel.Function("inDomain", cel.MemberOverload("string_in_domain", []*cel.Type{cel.StringType, cel.StringType}, cel.BoolType,
			cel.BinaryBinding(func(host, name ref.Val) ref.Val {
				domain, err := parseDomain(textOf(name))
				if err != nil {
					return types.WrapErr(err)
				}
				return answer(inDomain(textOf(host), domain))
			}))),
		// This has the id of the network extension's overload, and so replaces it.
		cel.Function("isIP", cel.Overload("is_ip", text, cel.BoolType, fromText(func(s string) ref.Val { return answer(isIP(s)) }))),
		cel.ASTValidators(validator{}),
		func(env *cel.Env) (*cel.Env, error) {
			return cel.CustomTypeProvider(provider{env.CELTypeProvider()})(env)
		},
	}
}

// textOf returns the text of a string or of a path. CEL has checked an operand's type before a binding runs.
func textOf(value ref.Val) string {
	text, _ := value.Value().(string)
	return text
}

func fromText(parse func(string) ref.Val) cel.OverloadOpt {
	return cel.UnaryBinding(func(text ref.Val) ref.Val { return parse(textOf(text)) })
}

func resolve(text, base ref.Val) ref.Val {
	folder, err := parsePath(textOf(base))
	if err != nil {
		return types.WrapErr(err)
	}
	return pathValue(folder.resolve(textOf(text)))
}

// pathTest declares a method of paths that takes one operand, of any of the given types.
func pathTest(name string, parse func(string) (filePath, error), test func(p, operand filePath) (bool, error), operands ...*cel.Type) cel.EnvOption {
	binding := cel.BinaryBinding(func(receiver, operand ref.Val) ref.Val {
		p, ok := receiver.(*Value)
		if !ok {
			return types.NoSuchOverloadErr()
		}
		other, err := parse(textOf(operand))
		if err != nil {
			return types.WrapErr(err)
		}
		return answer(test(p.path, other))
	})
	var overloads []cel.FunctionOpt
	for _, operand := range operands {
		overloads = append(overloads, cel.MemberOverload("path_"+name+"_"+operand.TypeName(), []*cel.Type{pathType, operand}, cel.BoolType, binding))
	}
	return cel.Function(name, overloads...)
}
