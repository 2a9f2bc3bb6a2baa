package scaffold

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

var (
	plainWord = regexp.MustCompile(`^[A-Za-z_$][A-Za-z0-9_$.-]*$`)
	notText   = regexp.MustCompile(`^(?i:true|false|null|yes|no|on|off|y|n)$`)
)

// Scalar returns text as a YAML key or value that stands on one line and can be read as nothing else.
func Scalar(text string) string {
	if plainWord.MatchString(text) && !notText.MatchString(text) {
		return text
	}
	// Each escape that Go writes for valid UTF-8 means the same in YAML.
	return strconv.Quote(strings.ToValidUTF8(text, "\uFFFD"))
}

// Indent moves each line of text to the right.
func Indent(text string, spaces int) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString(strings.Repeat(" ", spaces) + line)
	}
	return out.String()
}

// value is JSON that keeps the order of its keys and the digits of its numbers.
type value struct {
	kind jsontext.Kind
	// text is a string's content, or another scalar as it was written.
	text string
	// members are an object's entries or an array's items.
	members []*member
}

type member struct {
	name  string
	value *value
	// omitted, unless empty, is why this is written as a comment. note is a comment beside what is written.
	omitted, note string
}

// maxDepth keeps a schema well within what a policy file may nest, and its indentation in proportion to its size.
const maxDepth = 48

// parse returns nil for JSON that is malformed or nests deeper than depth.
func parse(in *jsontext.Decoder, depth int) *value {
	token, err := in.ReadToken()
	if err != nil || depth == 0 {
		return nil
	}
	v := &value{kind: token.Kind(), text: token.String()}
	if v.kind != '{' && v.kind != '[' {
		return v
	}
	for in.PeekKind() != '}' && in.PeekKind() != ']' {
		m := &member{}
		if v.kind == '{' {
			if token, err = in.ReadToken(); err != nil {
				return nil
			}
			m.name = token.String()
		}
		if m.value = parse(in, depth-1); m.value == nil {
			return nil
		}
		v.members = append(v.members, m)
	}
	if _, err := in.ReadToken(); err != nil {
		return nil
	}
	return v
}

// get returns an object's entry unless that is missing or omitted.
func (v *value) get(name string) *member {
	for _, m := range v.members {
		if v.kind == '{' && m.name == name && m.omitted == "" {
			return m
		}
	}
	return nil
}

// flow returns the value on one line, with any omitted members in it.
func (v *value) flow() string {
	parts := make([]string, len(v.members))
	for i, m := range v.members {
		if parts[i] = m.value.flow(); v.kind == '{' {
			parts[i] = Scalar(m.name) + ": " + parts[i]
		}
	}
	switch v.kind {
	case '{':
		return "{" + strings.Join(parts, ", ") + "}"
	case '[':
		return "[" + strings.Join(parts, ", ") + "]"
	case '"':
		return Scalar(v.text)
	default:
		return v.text
	}
}

// writer writes schemas in block style, and remembers which keyword each line belongs to.
type writer struct {
	text    strings.Builder
	owners  []*member
	schemas *schemas
}

func (w *writer) line(owner *member, depth int, text, comment string) {
	if comment != "" {
		text += " # " + comment
	}
	w.text.WriteString(strings.Repeat("  ", depth) + text + "\n")
	w.owners = append(w.owners, owner)
}

// write writes v after label, which is a key with its colon or a list's dash.
func (w *writer) write(owner *member, depth int, label string, v *value, note string) {
	isSchema := w.schemas.isSchema[v] && v.kind == '{'
	if len(v.members) == 0 || !isSchema && !w.schemas.isSchema[v.members[0].value] {
		w.line(owner, depth, label+" "+v.flow(), note)
		return
	}
	if !slices.ContainsFunc(v.members, func(m *member) bool { return m.omitted == "" }) {
		label += " {}"
	}
	w.line(owner, depth, label, note)
	for _, m := range v.members {
		switch {
		case m.omitted != "":
			w.line(nil, depth+1, "# "+Scalar(m.name)+": "+m.value.flow(), m.omitted)
		case v.kind == '[':
			w.write(owner, depth+1, "-", m.value, "")
		case isSchema:
			w.write(m, depth+1, Scalar(m.name)+":", m.value, m.note)
		default:
			w.write(owner, depth+1, Scalar(m.name)+":", m.value, "")
		}
	}
}
