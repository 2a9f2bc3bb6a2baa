package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/agentpdp/agentpdp/internal/visible"
)

// table lines cells up in columns. Any cell may hold text that an agent wrote.
type table struct{ w *tabwriter.Writer }

func newTable(w io.Writer) table { return table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		shown[i] = visible.Line(cell)
	}
	fmt.Fprintln(t.w, strings.TrimRight(strings.Join(shown, "\t"), "\t"))
}

// field adds a labelled row, unless the value is empty.
func (t table) field(label, value string) {
	if value != "" {
		t.row(label, value)
	}
}

func (t table) flush() error { return t.w.Flush() }

// printJSON prints the message's JSON form, safe for a terminal.
func printJSON(w io.Writer, message proto.Message) error {
	src, err := protojson.Marshal(message)
	if err != nil {
		return err
	}
	// protojson varies its own spacing from build to build.
	var out bytes.Buffer
	if err := json.Indent(&out, src, "", "  "); err != nil {
		return err
	}
	_, err = fmt.Fprintln(w, visible.Text(out.String()))
	return err
}

// printValue is printJSON for what is not a message.
func printValue(w io.Writer, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err == nil {
		_, err = fmt.Fprintln(w, visible.Text(string(text)))
	}
	return err
}

func timeText(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Format(time.RFC3339)
}

// count words a number of things: "1 rule", "2 rules".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// shellQuote returns s as one word of a POSIX shell.
func shellQuote(s string) string {
	if s != "" && strings.Trim(s, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:") == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
