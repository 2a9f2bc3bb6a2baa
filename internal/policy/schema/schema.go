// Package schema owns the JSON Schemas of a policy: it checks a request's objects against them, and tells what they
// declare, so that conditions can be typed and marked fields found.
package schema

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dlclark/regexp2"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// Schema is a compiled JSON Schema of an object.
type Schema struct {
	// JSON is the schema with its keys sorted.
	JSON  string
	Shape *Shape
	// Declared is the top-level names that arguments and a context may have.
	Declared *Declared

	compiled *jsonschema.Schema
	plan     *plan
}

// Compiler compiles the schemas of one policy, each distinct one once.
type Compiler struct {
	// Unsafe, unless nil, is told of the mistakes that a new policy is refused for, and a stored one is not.
	Unsafe *yamldoc.Report

	report *yamldoc.Report
	byJSON map[string]*Schema
}

// NewCompiler returns a compiler that records mistakes in report.
func NewCompiler(report *yamldoc.Report) *Compiler {
	return &Compiler{report: report, byJSON: map[string]*Schema{}}
}

const location = "pdp:///schema"

// Compile returns the schema at n. With no node it is one that takes any object and declares no field. After a mistake
// it is one that declares every field, so that conditions add no mistakes of their own.
func (c *Compiler) Compile(n *yamldoc.Node) *Schema {
	if n == nil {
		n = &yamldoc.Node{Kind: yamldoc.Map}
	}
	doc := exactly(n)
	text, err := marshal(doc)
	if known := c.byJSON[string(text)]; known != nil {
		return known
	}
	s, mistakes := &Schema{JSON: string(text)}, c.report.Count()
	if err == nil {
		s.compiled, err = compile(doc)
	}
	if err != nil {
		c.explain(n, err)
	} else {
		source := &source{
			root: n, report: c.report, unsafe: cmp.Or(c.Unsafe, new(yamldoc.Report)),
			nodes: map[*jsonschema.Schema]*yamldoc.Node{}, index: index{}, ranges: map[*jsonschema.Schema]*numberRange{},
		}
		if s.Shape = source.rootShape(s.compiled); c.report.Count() == mistakes {
			for _, part := range slices.Collect(maps.Keys(source.nodes)) {
				source.boundText(part) // A plan does not reach the parts that it leaves to the library.
			}
			s.plan, s.Declared = source.rootPlan(s.compiled, s.JSON), source.declared(s.compiled)
		}
	}
	if c.report.Count() > mistakes {
		return &Schema{Shape: &Shape{Types: Object, Rest: &Shape{Types: Anything}}, plan: &plan{types: Anything}}
	}
	c.byJSON[s.JSON] = s
	return s
}

func compile(doc any) (*jsonschema.Schema, error) {
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // No scheme, so neither files nor the network.
	compiler.UseRegexpEngine(compilePattern)
	checkFormats(compiler, doc)
	if err := compiler.AddResource(location, doc); err != nil {
		return nil, err
	}
	return compiler.Compile(location)
}

// explain records the library's objection at the place that it concerns.
func (c *Compiler) explain(n *yamldoc.Node, err error) {
	if load, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		c.report.Errorf(n.Pos, "the schema refers to %q, and nothing is fetched; put it under $defs and refer to #/$defs/…",
			strings.TrimPrefix(load.URL, "pdp:///"))
		return
	}
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		if cause, ok := errors.AsType[*jsonschema.ValidationError](invalid.Err); ok {
			said, places := map[*yamldoc.Node]bool{}, index{}
			for _, leaf := range leaves(cause, true) {
				if at := places.descend(n, leaf.InstanceLocation); !said[at] {
					said[at] = true
					c.report.Errorf(at.Pos, "not valid in a JSON Schema: %s",
						leaf.ErrorKind.LocalizedString(message.NewPrinter(language.English)))
				}
			}
			return
		}
	}
	c.report.Errorf(n.Pos, "not a valid JSON Schema: %s", strings.ReplaceAll(err.Error(), location, ""))
}

// leaves returns the innermost causes of e. Those of a failed choice are of interest only with choices set.
func leaves(e *jsonschema.ValidationError, choices bool) []*jsonschema.ValidationError {
	switch e.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
	default:
		if !choices {
			return []*jsonschema.ValidationError{e}
		}
	}
	if len(e.Causes) == 0 {
		return []*jsonschema.ValidationError{e}
	}
	var found []*jsonschema.ValidationError
	for _, cause := range e.Causes {
		found = append(found, leaves(cause, choices)...)
	}
	return found
}

// index has the entries of each large map by name. Searching the map for each of its properties would take quadratic time.
type index map[*yamldoc.Node]map[string]*yamldoc.Node

func (ix index) get(n *yamldoc.Node, name string) *yamldoc.Node {
	const large = 32
	if len(n.Fields) < large {
		return n.Get(name)
	}
	if ix[n] == nil {
		ix[n] = make(map[string]*yamldoc.Node, len(n.Fields))
		for _, f := range n.Fields {
			ix[n][f.Name] = f.Value
		}
	}
	return ix[n][name]
}

// descend follows path from n for as far as it leads.
func (ix index) descend(n *yamldoc.Node, path []string) *yamldoc.Node {
	for _, step := range path {
		next := ix.get(n, step)
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(n.Items) {
			next = n.Items[i]
		}
		if next == nil {
			break
		}
		n = next
	}
	return n
}

// source finds the text behind a compiled schema, which keeps neither positions nor our marks.
type source struct {
	root           *yamldoc.Node
	index          index
	report, unsafe *yamldoc.Report
	nodes          map[*jsonschema.Schema]*yamldoc.Node
	shapes         map[string]*Shape
	// required has each schema's own list, sorted.
	required map[*jsonschema.Schema][]string
	plans    map[*jsonschema.Schema]*plan
	ranges   map[*jsonschema.Schema]*numberRange
}

func (src *source) node(s *jsonschema.Schema) *yamldoc.Node {
	n := src.nodes[s]
	if n != nil {
		return n
	}
	n = &yamldoc.Node{Pos: src.root.Pos} // A metaschema has no text here.
	if pointer, local := strings.CutPrefix(s.Location, location+"#"); local {
		path := strings.Split(pointer, "/")[1:]
		for i, step := range path {
			step, _ = url.PathUnescape(step) // The library escaped it.
			path[i] = strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")
		}
		n = src.index.descend(src.root, path)
	}
	src.nodes[s] = n
	for _, f := range n.Fields {
		src.checkKeyword(n, f)
		src.checkEffect(s, n, f)
		takeBound(s, f)
	}
	return n
}

// qualifiedProperty matches the start of \p{Script=Greek}, which both engines know as \p{Greek}.
var qualifiedProperty = regexp.MustCompile(`(\\[pP]\{)(?:Script|sc|General_Category|gc)=`)

// compilePattern uses the linear-time engine for every pattern that it can express. Zod and Pydantic also export
// patterns with lookahead, which need one that backtracks.
func compilePattern(pattern string) (jsonschema.Regexp, error) {
	pattern = qualifiedProperty.ReplaceAllString(pattern, "$1")
	if re, err := regexp.Compile(spellOutSpaces(pattern)); err == nil {
		return linear{re, pattern}, nil
	}
	re, err := regexp2.Compile(pattern, regexp2.ECMAScript)
	if err != nil && strings.Contains(pattern, `\p{`) {
		return nil, fmt.Errorf(`%w; \p takes a category or a script, as in \p{L} or \p{Greek}, so reword the pattern or remove it`, err)
	} else if err != nil {
		return nil, err
	}
	re.MatchTimeout = 100 * time.Millisecond
	return backtracking{re}, nil
}

type backtracking struct{ *regexp2.Regexp }

// patternTimeout unwinds a validation. "No match" would not do: under `not`, it would let the value pass.
type patternTimeout struct{}

func (b backtracking) MatchString(s string) bool {
	matched, err := b.Regexp.MatchString(s)
	if err != nil {
		panic(patternTimeout{})
	}
	return matched
}
