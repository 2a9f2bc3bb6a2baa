package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// Bundle returns the policy as one YAML file that has the same revision. Comments are left out.
func (p *Policy) Bundle() ([]byte, error) {
	var report yamldoc.Report
	whole := &yamldoc.Node{Kind: yamldoc.Map}
	for _, f := range p.Files {
		for _, section := range report.Parse(f.Name, f.Text).Fields {
			merged := whole.Get(section.Name)
			if merged == nil {
				section.Value = new(*section.Value)
				whole.Fields = append(whole.Fields, section)
				continue
			}
			merged.Fields, merged.Items = slices.Concat(merged.Fields, section.Value.Fields), slices.Concat(merged.Items, section.Value.Items)
		}
	}
	root := toYAML(whole)
	root.HeadComment = "Written by pdp bundle. The policy's revision is " + p.Revision + "."
	text, err := yaml.Dump(root, yaml.WithIndent(2), yaml.WithLineWidth(-1))
	if err != nil {
		return nil, fmt.Errorf("write the bundle: %w", err)
	}
	bundled, err := Parse(File{Name: "the bundle", Text: text})
	if err != nil {
		return nil, fmt.Errorf("the bundle would not load: %w", err)
	}
	if bundled.Revision != p.Revision {
		return nil, fmt.Errorf("the bundle would have the revision %s and not %s", bundled.Revision, p.Revision)
	}
	return text, nil
}

func toYAML(n *yamldoc.Node) *yaml.Node {
	out := &yaml.Node{Kind: yaml.ScalarNode, Value: n.Text}
	switch n.Kind {
	case yamldoc.Map:
		out = &yaml.Node{Kind: yaml.MappingNode}
		for _, f := range n.Fields {
			out.Content = append(out.Content, textToYAML(f.Name), toYAML(f.Value))
		}
	case yamldoc.List:
		out = &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range n.Items {
			out.Content = append(out.Content, toYAML(item))
		}
	case yamldoc.String:
		out = textToYAML(n.Text)
	case yamldoc.Null:
		out.Value = "null"
	case yamldoc.Bool, yamldoc.Number: // These are written as they were, so a long number keeps its digits.
	}
	return out
}

var plainWord = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)

// textToYAML quotes any text that could be read as something else.
func textToYAML(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	if strings.Contains(text, "\n") {
		n.Style = yaml.LiteralStyle // A condition with a comment loads only in this style.
	} else if !plainWord.MatchString(text) || slices.Contains([]string{"true", "false", "null"}, strings.ToLower(text)) {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}
