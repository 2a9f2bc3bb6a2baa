package typed

import (
	"errors"
	"strings"
	"testing"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
)

func testEnv(t *testing.T) *cel.Env {
	t.Helper()
	env, err := cel.NewEnv(cel.Variable("s", cel.DynType), cel.OptionalTypes(), Library())
	if err != nil {
		t.Fatal(err)
	}
	return env
}

func TestFunctions(t *testing.T) {
	type texts = []string
	env := testEnv(t)
	for _, c := range []struct {
		source                string
		holds, fails, refused texts
	}{
		{
			`path(s).within("/srv/app")`,
			texts{"/srv/app", "/srv/app/", "//srv/./app//A", "/srv/x/../app/é", "/srv/app/...", "/srv/app/~", "/srv/app/a／b"},
			texts{"/srv/app/../other/a", "/srv/application", "/srv", "/"},
			texts{
				"", "a", "~/a", `/srv/app/..\a`, "/srv/app/a\x00", "/srv/app/\n", "/srv/APP/a", "/../srv/app", "/srv/app./a", "/srv/app ",
				"/srv/app/.. /a", "/srv/app/．．／a", "/ſrv/app", "/srv/a\u200cpp", "/srv/app/\xff", "/srv/app/" + strings.Repeat("a", maxPath),
			},
		},
		{`path(s).within("/caf\u00e9")`, texts{"/caf\u00e9/a"}, texts{"/cafe"}, texts{"/cafe\u0301/a", "/CAF\u00c9"}},
		{`path(s).within("/cafe\u0301")`, texts{"/cafe\u0301"}, nil, texts{"/caf\u00e9"}},
		{
			`path(s, "/srv/app").within(path("/srv/app"))`, texts{"a", ".", "../app/a", "/srv/app/a"}, texts{"..", "/etc"},
			texts{"", "~", "~root/a", "$HOME/a", "C:/a", "file:///etc/passwd", " /etc/passwd", "../../.."},
		},
		{`path(s).is("/etc/passwd")`, texts{"/etc//passwd"}, texts{"/etc", "/etc/passwd/a"}, texts{"/etc/Passwd"}},
		{`string(path(s)) == "/a/b"`, texts{"/a/./c/../b/"}, texts{"/a"}, nil},
		{`path(s).glob("**/*.pem")`, texts{"/a.pem", "/.a/.pem", "/a/b/a／b.pem"}, texts{"/a.pem/b", "/"}, texts{"/a.PEM", "/a.pem."}},
		{`path(s).glob("/a/*/c/**")`, texts{"/a/b/c", "/a/.b/c/d/e"}, texts{"/a/c", "/a/b/b/c"}, texts{"/a/b/C"}},
		{`path(s).glob("/?")`, texts{"/a", "/例"}, texts{"/ab"}, texts{"/\u00e9", "/e\u0301"}},
		{
			`url(s).host == "acme.example"`,
			texts{"https://acme.example", "HTTP://ACME.example.:8/a%2Fb", "https://acme.example?@b", "https://acme.example#@b", "git://acme.example/"},
			texts{"https://acme.example.evil.example", "https://a_b.r3---c.example", "http://127.0.0.1", "https://xn--fa-hia.de"},
			texts{
				"acme.example", "//acme.example", "/a", "https:/acme.example", "https:///acme.example", "https:acme.example", "https://", "https://:1",
				"file:///etc/passwd", "https://acme.example@b", "https://@acme.example", `https://acme.example\.b`, " https://acme.example",
				"https://acme.example/a b", "https://ac\tme.example", "https://acme%2eexample", "https://%C3%A9.example", "https://acme.example..",
				"https://.acme.example", "https://faß.de", "https://a\u200d.example", "https://ａcme.example", "https://acme。example",
				"https://ac\u00adme.example", "http://2130706433", "http://0x7f.1", "http://127.1", "http://0177.0.0.1", "http://127.0.0.1.",
				"http://a.1", "http://[::ffff:127.0.0.1]", "http://[fe80::1%25eth0]", "http://[1.2.3.4]", "http://::1", "http://a:65536", "http://a:080",
			},
		},
		{`url(s).host == "xn--r8jz45g.jp" && url(s).path == "/a b"`, texts{"https://例え.jp/a%20b?q=1"}, nil, nil},
		{`ip(url(s).host).isLoopback()`, texts{"http://[0:0::1]:80/", "http://127.0.0.2"}, texts{"http://10.0.0.1"}, nil},
		{`url(s).port == 443 && url(s).scheme == "https"`, texts{"HTTPS://a", "https://a:", "https://a:443"}, texts{"http://a", "https://a:1"}, nil},
		{`url(s).port == 22`, texts{"ssh://a:22"}, nil, texts{"ssh://a"}},
		{
			`url(s).path == "/admin"`, texts{"http://a/admin?b", "http://a/%61dmin"}, texts{"http://a", "http://a/100%25"},
			texts{
				"http://a/b/../admin", "http://a/b/%2e%2E/admin", "http://a/b%2Fadmin", "http://a//admin", "http://a/admin;b", "http://a/%2561dmin",
				"http://a/admin%00", "http://a/%5cadmin", "http://a/%c0%ae", "http://a/%zz", "http://a/é%2fb",
			},
		},
		{`url(s).?path.orValue("") == "/"`, texts{"http://a"}, nil, texts{"http://a/b/.."}},
		{
			`email(s).domain == "acme.example"`, texts{"ann@acme.example", "Ann.O'Hara+x@ACME.example", "josé@acme.example"}, texts{"a@b.acme.example"},
			texts{
				"", "ann", "@acme.example", "a@b.example,c@acme.example", "a@b.example;c@acme.example", "a@b@acme.example", "Ann <a@acme.example>",
				"<a@acme.example>", `"a@b"@acme.example`, "a(b)@acme.example", "a@acme.example\n", "a%b.example@acme.example", "b!a@acme.example",
				"=?utf-8?q?a=40b=2c?=@acme.example", "a＠b，c@acme.example", "a@[127.0.0.1]", "a@127.0.0.1", "g:a@acme.example;", "-oQ@acme.example",
			},
		},
		{`email(s).local == "Ann"`, texts{"Ann@a.example"}, texts{"bob@a.example"}, nil},
		{
			`s.inDomain("Acme.example")`, texts{"acme.example", "a.b.ACME.example."}, texts{"notacme.example", "acme.example.b", "10.0.0.1", "::1"},
			texts{"", "b.example/.acme.example", "a@b.acme.example", "acme.example:80", "b .acme.example", ".acme.example", "*.acme.example", "0x7f.1"},
		},
		{
			`isIP(s) && cidr("127.0.0.0/8").containsIP(s)`, texts{"127.0.0.1"}, texts{"10.0.0.1", "::2", "acme.example", "1password.example"},
			texts{"::ffff:127.0.0.1", "::ffff:7f00:1", "fe80::1%eth0", "0177.0.0.1", "127.1", "0X7F000001", "127.0.0.1 a", "[::1]", "127.0.0.1:80", "１27.0.0.1"},
		},
		{`cel.bind(n, regex.extract(s, "^v([0-9]+)$"), n == optional.of("12"))`, texts{"v12"}, texts{"v1", "a"}, nil},
		{
			`shell(s).commands == [["git", "commit", "-m", "a b"], ["ls"], ["head"]] && shell(s).writes == []`,
			texts{`git commit -m "a b" && ls 2>&1 | head`, "(g'i't commit \\\n -m a\\ b; { ls >&2; }) &\n! head", "git commit -m 'a b' # ; rm\nls || head"},
			texts{
				"git show HEAD~1 HEAD@{1}", `find . -name '*.go' -exec ls {} \;`, "[ -f a ]", `grep "a$" b`, "cat <<'EOF'\n$(rm a)\nEOF", "cat <<EOF\na\nEOF\n",
				"cat <<EOF\nEOF\n",
			},
			texts{
				"", "# a", "> a", "ls $A", `ls "$A"`, "ls $(a)", "ls `a`", "ls $((1))", "ls $[1]", "A=b ls", "A=b", "ls *", "ls a?", "ls [ab]", "ls {a,b}", "ls {1..3}",
				"ls ~", "ls a=~", `ls $'a'`, `ls $"a"`, "cat <<EOF\n$(a)\nEOF", "cat <<EOF\na", "cat <<< a", "cat <(a)", "f() { a; }", "for a in b; do c; done",
				"if a; then b; fi", "[[ a ]]", "((a))", "export A=b", `\export A=b`, "command -p eval a", "declare a", "printf -v a b", "test -v 'a[$(b)]'",
				"ls &> a", "ls |& a", "ls >& a", "ls 10> a", "ls 2>&1>a",
				"ls >2>a", "ls {a}> b", "cat < /dev/tcp/a/1", "ls > /dev/udp/a/1", "ls 1< a", "l\\\ns", "ls # a \\\nrm",
				"ls\r\n", "ls 'a", "time ls", "coproc ls", "ls @(a)", "ls > $A", `ls \`, strings.Repeat("(", 100_000),
			},
		},
		{
			`shell(s).writes == ["a", "/b"] && shell(s).reads == ["c"]`, texts{"ls > a 2>> /b < c", "(ls >| 'a') > /b <c"},
			texts{"ls <> a", "cd d; ls > /b"}, texts{"cd /etc && ls > a > /b < c", "builtin cd /etc; ls > a > /b < c"},
		},
	} {
		tree, issues := env.Compile(c.source)
		if issues.Err() != nil {
			t.Fatal(issues.Err())
		}
		program, err := env.Program(tree)
		if err != nil {
			t.Fatal(err)
		}
		for want, inputs := range map[types.Bool]texts{true: c.holds, false: c.fails} {
			for _, s := range inputs {
				if got, _, err := program.Eval(map[string]any{"s": s}); got != want {
					t.Errorf("%s with %q = %v, %v; want %v", c.source, s, got, err, want)
				}
			}
		}
		for _, s := range c.refused {
			got, _, err := program.Eval(map[string]any{"s": s})
			if _, refused := errors.AsType[Error](err); !refused {
				t.Errorf("%s with %.80q = %v, %v; want a refusal", c.source, s, got, err)
			}
		}
	}
}

func TestMistakesAreFoundAtLoad(t *testing.T) {
	env := testEnv(t)
	for source, want := range map[string]string{
		`path(s).within("srv")`:              "not absolute",
		`path(s, "~").within("/")`:           "not absolute",
		`path(s).glob("*.pem")`:              "must start with / or **/",
		`path(s).glob("/**.pem")`:            "must stand alone",
		`path(s).glob("/*.{a,b}")`:           "no brackets",
		`path(s).glob("/a/")`:                "cannot end in /",
		`s.inDomain("*.acme.example")`:       "plain name",
		`s.inDomain("10.0.0.1")`:             "plain name",
		`cidr("10.0.0.0/8").containsIP("a")`: "ParseAddr",
		`regex.replace(s, "(", "") == ""`:    "missing closing )",
		`path(s) != path("/a")`:              "use is()",
		`path(s) in [path("/a")]`:            "use is()",
		`url(s).hots == ""`:                  "hots",
	} {
		if _, issues := env.Compile(source); issues.Err() == nil || !strings.Contains(issues.Errors()[0].Message, want) {
			t.Errorf("%s: got %v, want %q", source, issues.Err(), want)
		}
	}
}
