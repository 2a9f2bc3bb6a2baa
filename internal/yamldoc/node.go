// Package yamldoc reads the files that people write (policies, their tests, the configuration) into trees that know
// their positions, and collects every mistake in them as file:line:column.
package yamldoc

import (
	"fmt"
	"unicode/utf8"
)

// Pos is a place in a file. Lines and columns count characters from 1.
type Pos struct {
	File         string
	Line, Column int
}

func (p Pos) String() string { return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column) }

// Kind is one of JSON's six kinds of value.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Map
)

func (k Kind) String() string {
	return [...]string{"nothing", "true or false", "a number", "text", "a list", "a map"}[k]
}

// Node is a value in a file, with aliases and merges resolved. An alias shares its anchor's node.
type Node struct {
	Pos
	Kind Kind
	// Text is a scalar as it was written, without quotes or escapes.
	Text   string
	Bool   bool
	Number float64
	Items  []*Node
	// Fields are in the order written, merged ones last. Their names differ.
	Fields []Field
	// Folded says that YAML may have made one line of several in Text.
	Folded bool

	// verbatim says that Text stands on one line, indent characters after Pos, so that places in it can be named.
	verbatim bool
	indent   int
}

// Field is one entry of a map.
type Field struct {
	// Pos is that of the key.
	Pos
	Name  string
	Value *Node
}

// Get returns the value of a map's key, or nil. It is safe on a nil node, and takes time linear in the map's size.
func (n *Node) Get(name string) *Node {
	if n != nil {
		for _, f := range n.Fields {
			if f.Name == name {
				return f.Value
			}
		}
	}
	return nil
}

// At returns the place of the offset'th character of Text, or the node's own where that cannot be told.
func (n *Node) At(offset int) Pos {
	pos := n.Pos
	if n.verbatim && offset >= 0 && offset <= utf8.RuneCountInString(n.Text) {
		pos.Column += n.indent + offset
	}
	return pos
}

// Value returns the node as encoding/json would decode it.
func (n *Node) Value() any { return n.ValueWith(func(n *Node) any { return n.Number }) }

// ValueWith is Value with each number as the given function returns it.
func (n *Node) ValueWith(number func(*Node) any) any {
	switch n.Kind {
	case Bool:
		return n.Bool
	case Number:
		return number(n)
	case String:
		return n.Text
	case List:
		items := make([]any, len(n.Items))
		for i, item := range n.Items {
			items[i] = item.ValueWith(number)
		}
		return items
	case Map:
		fields := make(map[string]any, len(n.Fields))
		for _, f := range n.Fields {
			fields[f.Name] = f.Value.ValueWith(number)
		}
		return fields
	default:
		return nil
	}
}
