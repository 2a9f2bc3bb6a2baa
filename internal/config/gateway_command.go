package config

import (
	"path/filepath"
	"strings"

	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// command reads how a stdio server is started, and returns nil for any other upstream. The process runs in the
// configuration's folder, so a relative path in it means what every other path in the configuration does.
func (r *reader) command(entry *yamldoc.Node) *upstream.Command {
	n := entry.Get("command")
	if n == nil {
		return nil
	}
	const mostProcesses = 10_000
	dir, err := filepath.Abs(r.dir)
	if err != nil {
		r.Errorf(n.Pos, "the configuration's folder cannot be found: %v", err)
	}
	command := &upstream.Command{Dir: dir, Shared: r.Bool(entry.Get("shared")), MaxProcesses: r.Int(entry.Get("max_processes"), 1, mostProcesses)}
	if n.Kind != yamldoc.List || len(n.Items) == 0 {
		r.Errorf(n.Pos, "expected a list of the program and each of its arguments, such as [npx, -y, some-server]; no shell reads it")
		return command
	}
	r.String(n.Items[0]) // The program's name cannot be empty, as an argument can.
	for _, item := range n.Items {
		command.Args = append(command.Args, r.processText(item))
	}
	for _, f := range r.Entries(entry.Get("env")) {
		if f.Name == "" || strings.ContainsAny(f.Name, "=\x00") {
			r.Errorf(f.Pos, "the name of an environment variable cannot be empty or have = in it")
		}
		if command.Env == nil {
			command.Env = map[string]string{}
		}
		command.Env[f.Name] = r.processText(f.Value)
	}
	return command
}

// processText reads an argument or the value of a variable. A number or a boolean is passed as it was written.
func (r *reader) processText(n *yamldoc.Node) string {
	if n.Kind != yamldoc.String && n.Kind != yamldoc.Number && n.Kind != yamldoc.Bool || strings.Contains(n.Text, "\x00") {
		r.Errorf(n.Pos, "expected text; put it in quotes")
	}
	return n.Text
}
