package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/agentpdp/agentpdp/internal/config"
	"github.com/agentpdp/agentpdp/internal/scaffold"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// configText is a configuration file that is edited as text, so that its comments and layout stay as they are.
type configText struct {
	path, text string
	root       *yamldoc.Node
	config     *config.Config
}

func openConfig(path string) (*configText, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist; name the file with --config, or write one with `pdp init`", path)
	} else if err != nil {
		return nil, err
	}
	c, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	report := new(yamldoc.Report)
	return &configText{path: path, text: string(text), root: report.Parse(path, text), config: c}, report.Err()
}

// withUpstream returns the text with one more entry under gateway.upstreams. audience is for a new gateway section.
func (f *configText) withUpstream(name, entry, audience string) (string, error) {
	lines := slices.Collect(strings.Lines(strings.TrimSuffix(f.text, "\n") + "\n"))
	gateway, added := fieldNamed(f.root, "gateway"), []string{"gateway", "upstreams", name}
	at := len(lines)
	if gateway == nil {
		entry, added = gatewaySection(audience, entry), added[:1]
		// The keys stay last, with the comment above them, so that `pdp keygen NAME >> pdp.yaml` goes on working.
		if keys := fieldNamed(f.root, "keys"); keys != nil {
			for at = keys.Line - 1; at > 0 && strings.HasPrefix(lines[at-1], "#"); {
				at--
			}
			entry += "\n"
		}
	} else {
		parent := fieldNamed(gateway.Value, "upstreams")
		if parent == nil {
			parent, entry, added = gateway, "upstreams:\n"+scaffold.Indent(entry, 2), added[:2]
		}
		indent := parent.Column + 1
		if len(parent.Value.Fields) > 0 {
			indent = parent.Value.Fields[0].Column - 1
		}
		at, entry = parent.Line, scaffold.Indent(entry, indent)
	}
	if strings.Contains(f.text, "\r\n") {
		entry = strings.ReplaceAll(entry, "\n", "\r\n")
	}
	text := strings.Join(slices.Insert(lines, min(at, len(lines)), entry), "")
	if !f.differsOnlyAt(text, added...) {
		return "", fmt.Errorf("%s is not laid out with one key to a line, so nothing was written; leave out --write and copy what is printed", f.path)
	}
	return text, nil
}

// withPin returns the text with another pin for one skill.
func (f *configText) withPin(upstream, skill, pin string) (string, error) {
	old := f.root.Get("gateway").Get("upstreams").Get(upstream).Get("skills").Get(skill).Get("pin")
	if old == nil {
		return "", fmt.Errorf("%s has no pin for %q under the upstream %q; `pdp gateway review` prints the entry for a new tool", f.path, skill, upstream)
	}
	lines := slices.Collect(strings.Lines(f.text))
	if old.Line <= len(lines) {
		line := []rune(lines[old.Line-1])
		start := min(old.Column-1, len(line))
		lines[old.Line-1] = string(line[:start]) + strings.Replace(string(line[start:]), old.Text, pin, 1)
	}
	text := strings.Join(lines, "")
	// Through an anchor, one pin could be that of several skills.
	if text == f.text && old.Text != pin || !f.differsOnlyAt(text, "gateway", "upstreams", upstream, "skills", skill, "pin") {
		return "", fmt.Errorf("the pin at %s cannot be changed alone, so nothing was written; edit it by hand", old.Pos)
	}
	return text, nil
}

func fieldNamed(n *yamldoc.Node, name string) *yamldoc.Field {
	if i := slices.IndexFunc(n.Fields, func(f yamldoc.Field) bool { return f.Name == name }); i >= 0 {
		return &n.Fields[i]
	}
	return nil
}

// differsOnlyAt reports whether text has a value at path, and apart from that means what the file does.
func (f *configText) differsOnlyAt(text string, path ...string) bool {
	report := new(yamldoc.Report)
	edited := report.Parse(f.path, []byte(text))
	if report.Count() > 0 {
		return false
	}
	without := func(root *yamldoc.Node) (rest any, had bool) {
		rest = root.Value()
		fields, _ := rest.(map[string]any)
		for _, step := range path[:len(path)-1] {
			fields, _ = fields[step].(map[string]any)
		}
		_, had = fields[path[len(path)-1]]
		delete(fields, path[len(path)-1])
		return rest, had
	}
	before, _ := without(f.root)
	after, had := without(edited)
	return had && reflect.DeepEqual(before, after)
}

// replace puts text in the file's place in one step, if the server would load it. A link to the file stays a link.
func (f *configText) replace(text string) error {
	target, err := filepath.EvalSymlinks(f.path)
	if err != nil {
		return err
	}
	info, err := os.Stat(target)
	if err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(target), ".pdp-edit-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(text)
	if err := errors.Join(err, draft.Chmod(info.Mode().Perm()), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	_, err = config.Load(draft.Name())
	if problems, ok := errors.AsType[yamldoc.Problems](err); ok {
		return fmt.Errorf("the server would refuse the new %s: %s", f.path, problems[0].Message)
	} else if err != nil {
		return err
	}
	if now, err := os.ReadFile(target); err != nil || string(now) != f.text {
		return fmt.Errorf("%s was changed in the meantime; run the command again", f.path)
	}
	return os.Rename(draft.Name(), target)
}
