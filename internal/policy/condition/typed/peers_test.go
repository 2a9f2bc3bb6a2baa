package typed

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/testseed"
)

// These tests give generated text to the programs that tools hand it to. What this package accepts, they must read alike.

// generate joins up to most pieces, chosen at random.
func generate(random *rand.Rand, most int, pieces ...string) string {
	var text strings.Builder
	for range 1 + random.IntN(most) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

func atLeast(t *testing.T, compared, least int) {
	t.Helper()
	if t.Logf("compared %d", compared); compared < least {
		t.Errorf("only %d generated texts were compared, and the test needs %d", compared, least)
	}
}

func TestPathsResolveAsTheSystemResolvesThem(t *testing.T) {
	root, random, compared := t.TempDir(), rand.New(rand.NewPCG(testseed.Get(t), 1)), 0
	for _, folder := range []string{"a/a/a", "a/ab/a", "a/.a", "ab/a", "a/a/é"} {
		if err := os.MkdirAll(filepath.Join(root, folder), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(root + "/a")
	dir, _ := parsePath(root + "/a")
	same := func(a, b string) bool {
		x, errX := os.Stat(a)
		y, errY := os.Stat(b)
		return errX == nil && errY == nil && os.SameFile(x, y)
	}
	for range 5000 {
		text := generate(random, 1, "./", root+"/", "a/") + generate(random, 5, "a/", "ab/", ".a/", "é/", "../", "./", "/", "a", "..")
		p, err := dir.resolve(text)
		if _, missing := os.Stat(text); err != nil || missing != nil {
			continue
		}
		// The system finds the folders above the path by itself.
		inside := false
		for above := text; !inside && !same(above, "/"); above += "/.." {
			inside = same(above, ".")
		}
		if got, err := p.within(dir); !same(text, p.String()) || got != inside || err != nil {
			t.Fatalf("%s is read as %s, within: %t, %v", text, p, got, err)
		}
		compared++
	}
	atLeast(t, compared, 1000)
}

func TestURLsAreReadAsNodeReadsThem(t *testing.T) {
	random := rand.New(rand.NewPCG(testseed.Get(t), 2))
	var texts []string
	for range 40_000 {
		text := generate(random, 1, "https://", "HTTP://", "ws://", "ftp://", "https://", "https:/", "https:///", "https:") +
			generate(random, 4, "a", "B", "acme", ".example", ".", "-", "_", "1", "0x", "127.0.0.1", "[::1]", "[0:A::1.2.3.4]", "例え", "É", "e\u0301",
				"ß", "İ", "Σ", "\u212a", "ａ", "。", "xn--", "xn--r8jz45g", "%41", "@", ":", ":80", ":443", ":8", `\`, "א") +
			generate(random, 1, "/", "/", "?", "#", "") +
			generate(random, 4, "", "a", "/", ".", "..", "%2e", "%2F", "%20", "%25", "%", "é", "?", "#", "@", ";", ":", "|", "^", "+")
		if _, err := parseURL(text); err == nil {
			texts = append(texts, text)
		}
	}
	input, _ := json.Marshal(texts)
	node := exec.CommandContext(t.Context(), "node", "-e", `
		const read = text => { try { const u = new URL(text); return [u.protocol, u.hostname, u.port, u.pathname] } catch { return null } }
		console.log(JSON.stringify(JSON.parse(require("fs").readFileSync(0, "utf8")).map(read)))`)
	node.Stdin = bytes.NewReader(input)
	output, err := node.Output()
	var answers [][]string
	if err != nil || json.Unmarshal(output, &answers) != nil {
		t.Fatalf("node: %v", err)
	}
	compared := 0
	for i, theirs := range answers {
		if theirs == nil {
			continue // Node connects to nothing, so it cannot connect to another place.
		}
		u, _ := parseURL(texts[i])
		port, err := strconv.Atoi(theirs[2])
		if err != nil {
			port = defaultPorts[u.scheme]
		}
		path, _ := url.PathUnescape(theirs[3])
		if u.scheme+":" != theirs[0] || u.host != strings.Trim(strings.TrimSuffix(theirs[1], "."), "[]") || u.port != port || u.pathErr == nil && u.path != path {
			t.Errorf("%q is read as %v, and by Node as %q", texts[i], u, theirs)
		}
		compared++
	}
	atLeast(t, compared, max(2000, len(texts)*9/10))
}

// The only commands that a generated line can find are the functions p and q. They record their words and succeed.
// Each record gets a new file, because the commands of a pipeline run at once and bash writes one line at a time.
const recorders = `PATH=/nonexistent
record() {
	line=; for word; do line="$line<$word>"; done
	n=1; until (set -C; printf '%s' "$line" > "$LOG/$n") 2>/dev/null; do n=$((n+1)); [ $n -lt 100 ] || return; done
}
p() { record p "$@"; }
q() { record q "$@"; }
`

func generateLine(random *rand.Rand) string {
	command := func() string {
		return generate(random, 1, "p ", "q ", `\p `, `"q" `) + generate(random, 6,
			"a", "b", "2", " ", " ", " ", "\t", "'a b'", `"a  b"`, `""`, "''", `\ `, `\\`, `\"`, `\'`, `\$`, `"\a\$\\\""`, `'\'`, "'\n'", `"a$"`, `"$ "`, "é", "\u00a0",
			"'", `"`, `\`, "#", " #", "{", "}", ",", "..", "[", "]", "*", "~", "=", ":", "!", "%", "-", "$", "$a", "$'a'", " \\\n", "\\\n", "' \\\n'", "\" \\\n\"",
			" >f ", ">>g", " 2>h ", ">|f ", " 2>&1", ">&2", " <>g ", " <in ", " &>f ", " <<E\na\nE\n", " <<'E'\n$a\\\nE\n", " <<\"E\"\n E\np\nE\n", "\nE\n")
	}
	line := command()
	for range random.IntN(3) {
		line = fmt.Sprintf(generate(random, 1, "%s;%s", "%s && %s", "%s|%s", "%s\n%s", "(%s); %s", "{ %s; }\n%s", "%s &&\n(%s)"), line, command())
	}
	return line
}

func TestCommandLinesAreReadAsShellsRunThem(t *testing.T) {
	random, compared := rand.New(rand.NewPCG(testseed.Get(t), 3)), 0
	for range 1000 {
		text := generateLine(random)
		line, err := parseShell(text)
		if err != nil || slices.ContainsFunc(line.commands, func(words []string) bool { return words[0] != "p" && words[0] != "q" }) ||
			slices.ContainsFunc(line.reads, func(name string) bool { return name != "in" && name != "g" }) {
			continue
		}
		var want []string
		for _, words := range line.commands {
			want = append(want, "<"+strings.Join(words, "><")+">")
		}
		slices.Sort(want)
		files := slices.Compact(slices.Sorted(slices.Values(append(line.writes, "in"))))
		for _, shell := range []string{"bash", "sh"} {
			if ran, left := runLine(t, shell, text); !slices.Equal(ran, want) || !slices.Equal(left, files) {
				t.Errorf("%q is read as %q with the files %q, but %s ran %q and left %q", text, want, files, shell, ran, left)
			}
		}
		compared++
	}
	atLeast(t, compared, 200)
}

// runLine runs a line in a new folder, and returns the commands that ran and the files that are then there, both sorted.
func runLine(t *testing.T, shell, text string) (ran, files []string) {
	t.Helper()
	dir, log := t.TempDir(), t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "in"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	command := exec.CommandContext(t.Context(), shell, "-c", recorders+text)
	command.Dir, command.Env = dir, []string{"LOG=" + log, "HOME=" + dir}
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("%s on %q: %v: %s", shell, text, err, output)
	}
	records, _ := filepath.Glob(filepath.Join(log, "*")) // The pattern is valid.
	for _, name := range records {
		record, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		ran = append(ran, string(record))
	}
	slices.Sort(ran)
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		files = append(files, entry.Name())
	}
	return ran, files
}
