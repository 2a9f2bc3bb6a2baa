package policy

import (
	"bytes"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/agentpdp/agentpdp/internal/policy/condition"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// loader builds one Policy. It goes on after a mistake, so that one run reports them all.
type loader struct {
	yamldoc.Report
	// unsafe has the mistakes with which a policy could still decide, but could grant what its author meant to forbid.
	// An earlier release may have loaded such a policy, so ParseStored passes over them.
	unsafe   yamldoc.Report
	warnings yamldoc.Report
	policy   *Policy

	schemas *schema.Compiler
	shapes  map[keyedShape]*schema.Shape
	checker *condition.Checker
	// compiled holds each expression under its text as written.
	compiled map[string]compiled
	// suggestions counts the searches for a likely fix, each of which goes over every name.
	suggestions int
}

// Parse makes a policy of files, in that order. Mistakes in them are yamldoc.Problems.
func Parse(files ...File) (*Policy, error) { return parse(files, false) }

// ParseStored is Parse for a policy that was once in force and is read back from the audit trail. It accepts what is refused
// only for being unsafe, so the result must never make a live decision.
func ParseStored(files ...File) (*Policy, error) { return parse(files, true) }

func parse(files []File, stored bool) (*Policy, error) {
	if len(files) == 0 {
		return nil, errors.New("a policy needs at least one file")
	}
	p := &Policy{Files: files, conditions: map[string]*condition.Expr{}}
	l := &loader{policy: p, shapes: map[keyedShape]*schema.Shape{}, checker: condition.NewChecker(), compiled: map[string]compiled{}}
	l.schemas = schema.NewCompiler(&l.Report)
	l.schemas.Unsafe = &l.unsafe

	documents, whole := l.documents(files)
	if !whole {
		return nil, l.Err() // All that a broken file defines would be reported as unknown.
	}
	p.Attributes, p.Context = l.topSchema(documents, "subject"), l.topSchema(documents, "context")
	l.constants(l.merge(documents, "constants", "constant"))
	l.resources(l.merge(documents, "resources", "resource"))
	l.roles(l.merge(documents, "roles", "role"))
	l.subjects(l.merge(documents, "subjects", "subject"))
	l.actors(l.merge(documents, "actors", "actor"))
	l.rules(documents)
	if l.Count() == 0 {
		l.lint()
	}
	if !stored {
		for _, problem := range l.unsafe.Problems() {
			l.Errorf(problem.Pos, "%s", problem.Message)
		}
	}
	if err := l.Err(); err != nil {
		return nil, err
	}
	p.planKeeping()
	for _, r := range p.Rules {
		r.covers = nil
	}
	p.Warnings, p.Revision = l.warnings.Problems(), p.revision()
	return p, nil
}

// documents parses the files, and reports whether each could be.
func (l *loader) documents(files []File) (documents []*yamldoc.Node, whole bool) {
	whole = true
	versioned := false
	for _, f := range files {
		// An editor that saves in place passes through this state, and the file may have held deny rules.
		if len(bytes.Trim(f.Text, " \t\r\n\x00\uFEFF")) == 0 {
			l.Errorf(yamldoc.Pos{File: f.Name, Line: 1, Column: 1}, "the file is empty; delete it, or give it a comment")
			whole = false
			continue
		}
		root := l.Parse(f.Name, f.Text)
		if root == nil {
			whole = false
			continue
		}
		doc := l.Keys(root, "a policy", "version", "constants", "subject", "context", "resources", "roles", "subjects", "actors", "rules")
		if version := doc.Get("version"); version != nil && (version.Kind != yamldoc.Number || version.Number != 1) {
			l.Errorf(version.Pos, "this pdp reads policies of version 1; write version: 1")
		}
		versioned = versioned || root.Get("version") != nil
		documents = append(documents, doc)
	}
	if whole && !versioned {
		l.Errorf(yamldoc.Pos{File: files[0].Name, Line: 1, Column: 1}, "the policy needs \"version: 1\"")
	}
	return documents, whole
}

// topSchema reads the `subject` or the `context` section, which one file at most may have.
func (l *loader) topSchema(documents []*yamldoc.Node, section string) *schema.Schema {
	var first *yamldoc.Node
	for _, doc := range documents {
		if n := doc.Get(section); n != nil && first != nil {
			l.Errorf(n.Pos, "%q is already defined at %s; keep one", section, first.Pos)
		} else if n != nil {
			first = n
		}
	}
	return l.schemas.Compile(l.Keys(first, section, "schema").Get("schema"))
}

// merge returns the entries that the files have in a section, sorted by name.
func (l *loader) merge(documents []*yamldoc.Node, section, what string) []yamldoc.Field {
	byName := map[string]yamldoc.Field{}
	for _, doc := range documents {
		for _, f := range l.Entries(doc.Get(section)) {
			if first, repeated := byName[f.Name]; repeated {
				l.Errorf(f.Pos, "the %s %q is already defined at %s; keep one", what, f.Name, first.Pos)
			} else if f.Name == "" {
				l.Errorf(f.Pos, "this %s needs a name", what)
			} else {
				byName[f.Name] = f
			}
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b yamldoc.Field) int { return strings.Compare(a.Name, b.Name) })
}

// suggest words the likely fix for an unknown name.
func (l *loader) suggest(name string, known iter.Seq[string]) string {
	if l.suggestions++; l.suggestions > 200 {
		return ""
	}
	return yamldoc.Suggest(name, slices.Sorted(known))
}

// names reads a list of names, each with its place.
func (l *loader) names(n *yamldoc.Node) []*yamldoc.Node {
	return slices.DeleteFunc(slices.Clone(l.List(n)), func(item *yamldoc.Node) bool { return l.String(item) == "" })
}

// filled is names for a list that, if empty, could be taken to mean either nothing or everything.
func (l *loader) filled(n *yamldoc.Node, key, fix string) []*yamldoc.Node {
	if n != nil && n.Kind == yamldoc.List && len(n.Items) == 0 {
		l.Errorf(n.Pos, "%q is empty; %s", key, fix)
	}
	return l.names(n)
}

func sortedTexts(nodes []*yamldoc.Node) []string {
	var texts []string
	for _, n := range nodes {
		texts = append(texts, n.Text)
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}
