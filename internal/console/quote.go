package console

import (
	"html/template"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/audit/report"
	"github.com/agentpdp/agentpdp/internal/visible"
)

// quote returns an id or other short text that is not the console's own, on one line, set apart as a quotation.
func quote(text string) template.HTML { return marked(`<bdi class="q">`, text, "</bdi>", visible.Line) }

// quoteText is quote for text that keeps its lines.
func quoteText(text string) template.HTML {
	return marked(`<bdi class="q text">`, text, "</bdi>", visible.Text)
}

// marked escapes text for HTML, and highlights the escape of each hidden character, so that it differs from one that
// was typed out.
func marked(open, text, end string, escape func(string) string) template.HTML {
	if escape(text) == text {
		return template.HTML(open + template.HTMLEscapeString(text) + end)
	}
	var out strings.Builder
	out.WriteString(open)
	marking := false
	for _, r := range text {
		shown := escape(string(r))
		if hidden := shown != string(r); hidden && !marking {
			out.WriteString(`<mark title="Hidden characters">`)
			marking = true
		} else if !hidden && marking {
			out.WriteString("</mark>")
			marking = false
		}
		out.WriteString(template.HTMLEscapeString(shown))
	}
	if marking {
		out.WriteString("</mark>")
	}
	return template.HTML(out.String() + end)
}

// node is a value from a request, as a tree.
type node struct {
	// Key is its name or, if Item is set, its place in a list.
	Key  string
	Item bool
	// One of these is set: a string, any other scalar or an empty value, or what it holds.
	Text     *string
	Literal  string
	Children []node
}

// Wide reports whether it needs a row to itself, under its key.
func (n node) Wide() bool { return n.Children != nil || n.Text != nil && len(*n.Text) > 48 }

// section is an object under a heading.
type section struct {
	Heading string
	Object  *structpb.Struct
}

// callSections returns all of a call, with an A2A message's metadata set apart after the rest.
func callSections(call *structpb.Struct) []section {
	rest := maps.Clone(call.GetFields())
	sections := []section{{"What will run", &structpb.Struct{Fields: rest}}}
	for _, apart := range [][2]string{{"metadata", "The message's metadata"}, {"requestMetadata", "The request's metadata"}} {
		if object := rest[apart[0]].GetStructValue(); len(object.GetFields()) > 0 {
			delete(rest, apart[0])
			sections = append(sections, section{apart[1], object})
		}
	}
	return sections
}

// object is all of one of a request's objects.
type object struct {
	// Tree is nil for one that is too large or too deep to lay out, which JSON then has whole.
	Tree []node
	JSON string
}

const (
	maxNodes = 400
	maxDepth = 6
)

// layOut returns nil for an empty object. It leaves nothing out.
func layOut(s *structpb.Struct) (*object, error) {
	if len(s.GetFields()) == 0 {
		return nil, nil
	}
	room := maxNodes
	if root := grow(structpb.NewStructValue(s), 0, &room); room >= 0 {
		return &object{Tree: root.Children}, nil
	}
	text, err := report.ObjectText(s)
	return &object{JSON: text}, err
}

// grow makes room negative, and stops, if the value does not fit.
func grow(value *structpb.Value, depth int, room *int) (n node) {
	fields, items := value.GetStructValue().GetFields(), value.GetListValue().GetValues()
	*room -= len(fields) + len(items)
	if *room < 0 || depth > maxDepth {
		*room = -1
		return n
	}
	switch kind := value.GetKind().(type) {
	case *structpb.Value_StringValue:
		n.Text = &kind.StringValue
	case *structpb.Value_NumberValue:
		n.Literal = number(kind.NumberValue)
	case *structpb.Value_BoolValue:
		n.Literal = strconv.FormatBool(kind.BoolValue)
	case *structpb.Value_StructValue:
		n.Literal = "empty object"
	case *structpb.Value_ListValue:
		n.Literal = "empty list"
	default:
		n.Literal = "null"
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		child := grow(fields[key], depth+1, room)
		child.Key = key
		n.Children = append(n.Children, child)
	}
	// What an object is, such as a call's skill, reads better before what it holds.
	slices.SortStableFunc(n.Children, func(a, b node) int { return min(len(a.Children), 1) - min(len(b.Children), 1) })
	for i, item := range items {
		child := grow(item, depth+1, room)
		child.Key, child.Item = strconv.Itoa(i+1), true
		n.Children = append(n.Children, child)
	}
	return n
}

// preview returns a few of a request's short values, as "name: value", to tell it from others in a list.
func preview(objects ...*structpb.Struct) (pairs []string) {
	const most, longest = 2, 32
	for _, object := range objects {
		for _, name := range slices.Sorted(maps.Keys(object.GetFields())) {
			room := 0
			n := grow(object.GetFields()[name], 0, &room)
			if n.Text != nil {
				n.Literal = *n.Text
			}
			if n.Literal != "" && len(name)+len(n.Literal) <= longest {
				pairs = append(pairs, name+": "+n.Literal)
				if len(pairs) == most {
					return pairs
				}
			}
		}
	}
	return pairs
}

func number(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }
