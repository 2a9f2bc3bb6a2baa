package typed

import (
	"path"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

func FuzzPathAndGlob(f *testing.F) {
	f.Add("/a/../b//c.pem", "**/*.pem")
	f.Add("/a/b/a/b/c", "/**/a/?/c/**")
	f.Fuzz(func(t *testing.T, text, glob string) {
		p, err := parsePath(text)
		if err != nil {
			return
		}
		if inside, err := p.within(p); p.String() != path.Clean(text) || !inside || err != nil {
			t.Fatalf("%q is read as %s, within itself: %t, %v", text, p, inside, err)
		}
		pattern, err := parsePattern(glob)
		if err != nil {
			return
		}
		var plain strings.Builder
		for _, name := range pattern {
			if name == "**" {
				plain.WriteString("(/[^/]+)*")
			} else {
				plain.WriteString("/" + strings.NewReplacer(`\*`, "[^/]*", `\?`, "[^/]").Replace(regexp.QuoteMeta(name)))
			}
		}
		want := regexp.MustCompile("^" + plain.String() + "$").MatchString(strings.TrimSuffix(p.String(), "/"))
		if got, err := p.glob(pattern); err == nil && got != want {
			t.Fatalf("%s matches %s: %t", p, glob, got)
		}
	})
}

func FuzzHostsAreStable(f *testing.F) {
	f.Add("https://例え.JP.:8/a%20b?q")
	f.Add("http://[::1]/")
	f.Add("Ann@Acme.example")
	f.Fuzz(func(t *testing.T, text string) {
		u, _ := parseURL(text)
		address, _ := parseEmail(text)
		for _, host := range []string{u.host, address.domain} {
			if again, _ := parseHost(host); again != host {
				t.Fatalf("%q has the host %q, which is read as %q", text, host, again)
			}
		}
	})
}

func FuzzShellWordsSurviveQuoting(f *testing.F) {
	f.Add(`git commit -m "a \"b" && ls 2>&1 | head > a`)
	f.Add("cat <<'E'\n$a\nE\n")
	f.Fuzz(func(t *testing.T, text string) {
		line, err := parseShell(text)
		if err != nil || strings.Contains(text, "\n") && strings.Contains(text, `\`) || len(text) > maxLine/8 {
			return // Quoted anew, such a line could look continued, or be too long.
		}
		var quoted strings.Builder
		for _, words := range line.commands {
			for _, word := range words {
				quoted.WriteString("'" + strings.ReplaceAll(word, "'", `'\''`) + "' ")
			}
			quoted.WriteString(";")
		}
		if again, err := parseShell(quoted.String()); err != nil || !reflect.DeepEqual(again.commands, line.commands) {
			t.Fatalf("%q is read as %q, and once quoted as %v, %v", text, line.commands, again, err)
		}
	})
}
