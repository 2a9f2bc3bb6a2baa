package config_test

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentpdp/agentpdp/internal/config"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/inspect"
	"github.com/agentpdp/agentpdp/internal/quota"
	"github.com/agentpdp/agentpdp/internal/store/redis"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// load reads text as dir/pdp.yaml, with HASH_A and HASH_B standing for two hashes.
func load(t *testing.T, dir, text string) (*config.Config, error) {
	t.Helper()
	text = strings.NewReplacer("HASH_A", strings.Repeat("aa", 32), "HASH_B", strings.Repeat("bb", 32)).Replace(text)
	return config.Load(filepath.Join(withFiles(t, dir, map[string]string{"pdp.yaml": text}), "pdp.yaml"))
}

// withFiles writes each text under its name in dir, and returns dir.
func withFiles(t *testing.T, dir string, files map[string]string) string {
	t.Helper()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func mustLoad(t *testing.T, dir, text string) *config.Config {
	t.Helper()
	c, err := load(t, dir, text)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

const minimal = "policy: policy\nkeys: [{name: a, sha256: HASH_A, can: [decide]}]\n"

func TestDefaultsStayOnLoopbackAndBesideTheFile(t *testing.T) {
	dir := t.TempDir()
	got := mustLoad(t, dir, minimal)
	got.Keys = nil
	want := &config.Config{
		SubjectTypes: []string{"user", "identity"},
		Listen:       "127.0.0.1:8470", Policy: filepath.Join(dir, "policy"),
		DataDir: filepath.Join(dir, ".pdp"), Limits: quota.Defaults(),
		Audit:      config.Audit{ArchiveDir: filepath.Join(dir, ".pdp", "archive")},
		SecretFile: filepath.Join(dir, ".pdp", "secret"), MaxStaleness: time.Minute, StopTimeout: 25 * time.Second,
		Pipelines: map[string]inspect.Settings{"default": inspect.Default()},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestEverySpellingLoadsTheSame(t *testing.T) {
	const plain = `public_url: https://pdp.example.com/
policy: règles
secret_file: s
redis:
  url: redis://127.0.0.1:6379
  min_replicas: 0
keys:
  - name: "clé\tun"
    sha256: HASH_A
    can: [decide]
    permissions: [post.*]
    tenants: [no]
  - name: zoë
    sha256: HASH_B
    person: {id: zoë, tenant: no, roles: [éditeur]}
`
	const asJSON = `{
	"public_url": "https://pdp.example.com/", "policy": "r\u00e8gles", "secret_file": "s",
	"redis": {"url": "redis:\/\/127.0.0.1:6379", "min_replicas": 0},
	"keys": [
		{"name": "clé\tun", "sha256": "HASH_A", "can": ["decide"], "permissions": ["post.*"], "tenants": ["no"]},
		{"name": "zoë", "sha256": "HASH_B", "person": {"id": "zoë", "tenant": "no", "roles": ["éditeur"]}}]}`
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	dir := t.TempDir()
	want := &config.Config{
		SubjectTypes: []string{"user", "identity"},
		Listen:       config.DefaultListen, PublicURL: "https://pdp.example.com", Policy: filepath.Join(dir, "règles"),
		DataDir: filepath.Join(dir, ".pdp"), SecretFile: filepath.Join(dir, "s"), Limits: quota.Defaults(), MaxStaleness: time.Minute, StopTimeout: 25 * time.Second,
		Redis: &redis.Config{URL: "redis://127.0.0.1:6379", MinReplicas: new(0)},
		Keys: []identity.Key{
			{
				Name: "clé\tun", SHA256: [32]byte(slices.Repeat([]byte{0xaa}, 32)), Can: []identity.Capability{identity.Decide},
				Permissions: []string{"post.*"}, Tenants: []string{"no"},
			},
			{
				Name: "zoë", SHA256: [32]byte(slices.Repeat([]byte{0xbb}, 32)),
				Person: &identity.Person{ID: "zoë", Tenant: "no", Roles: []string{"éditeur"}},
			},
		},
		Pipelines: map[string]inspect.Settings{"default": inspect.Default()},
	}
	for name, text := range map[string]string{
		"plain":           plain,
		"byte-order mark": "\uFEFF" + plain,
		"CRLF":            crlf(plain),
		"a literal tab":   strings.Replace(plain, `\t`, "\t", 1),
		"anchors": strings.NewReplacer("[no]", "[&tenant no]", "tenant: no", "tenant: *tenant",
			"can: [decide]", "<<: {can: [decide], name: replaced}").Replace(plain),
		"JSON":              asJSON,
		"JSON from Windows": "\uFEFF" + crlf(asJSON),
	} {
		t.Run(name, func(t *testing.T) {
			if got := mustLoad(t, dir, text); !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}

// Each line that ends in a comment holds one mistake, and the comment is a part of its message.
func TestEveryMistakeIsReportedOnItsOwnLine(t *testing.T) {
	const rest = "\n" + minimal
	for name, text := range map[string]string{
		"settings": `lisen: 127.0.0.1:1 # did you mean "listen"
listen: 0.0.0.0:8470 # beyond loopback
plaintext: "yes" # expected true or false
public_url: https://me:hunter2@pdp.example.com # no credentials
data_dir: # has no value
secret_file: [a] # expected text
policy: a
policy: b # repeated
keys: [] # no open mode`,
		"keys": `policy: p
keys:
  - {name: a, sha256: HASH_A, can: [decide]}
  - {name: a, sha256: HASH_B, can: [decide]} # the same name
  - {name: b, sha256: HASH_A, can: [decide]} # the same sha256
  - {name: c, sha256: pdp_hunter2, can: [decide]} # not its hash
  - {name: d, sha256: hunter2, can: [decide]} # 64 hex digits
  - {name: e, can: [decide]} # needs "sha256"`,
		"capability":        key(`can: [decied] # did you mean "decide"`),
		"no capability":     key(`can: [] # the list is empty`),
		"bare capability":   key(`can: decide # [brackets]`),
		"empty tenants":     key("can: [decide]\n    tenants: [] # remove the list"),
		"forgotten tenants": key("can: [decide]\n    tenants: # has no value"),
		"misspelt tenants":  key("can: [decide]\n    tenant: [acme] # did you mean \"tenants\""),
		"pattern":           key("can: [decide]\n    permissions: [post*] # expected a permission"),
		"person decides":    key("person: {id: a}\n    can: [decide] # approve its own requests"),
		"person's tenants":  key("person: {id: a, tenant: x}\n    tenants: [y] # that person's tenant alone"),
		"nameless person":   key(`person: {tenant: x} # needs "id"`),
		"no port":           "listen: localhost # host:port" + rest,
		"every interface":   `listen: ":8470" # beyond loopback` + rest,
		"redis, no secret":  `redis: {url: "redis://127.0.0.1"} # "secret_file" is required` + rest,
		"redis URL":         "secret_file: s\nredis:\n  url: http://u:hunter2@h # redis.url must be" + rest,
		"redis modes":       "secret_file: s\nredis: {url: 'redis://h', cluster: true, sentinel_master: m} # exclude each other" + rest,
		"unset variable":    "listen: ${PDP_TEST_UNSET} # PDP_TEST_UNSET is not set" + rest,
		"bad variable":      "data_dir: ${A:-b} # write a variable as" + rest,
		"no policy":         `keys: [{name: a, sha256: HASH_A, can: [decide]}] # needs "policy"`,
	} {
		t.Run(name, func(t *testing.T) {
			_, err := load(t, t.TempDir(), text)
			problems, _ := errors.AsType[yamldoc.Problems](err)
			for i, line := range strings.Split(text, "\n") {
				if _, want, marked := strings.Cut(line, " # "); marked {
					if len(problems) == 0 || problems[0].Line != i+1 || !strings.Contains(problems[0].Message, want) {
						t.Fatalf("want %q on line %d, got:\n%v", want, i+1, err)
					}
					problems = problems[1:]
				}
			}
			if len(problems) > 0 {
				t.Errorf("more mistakes than were made:\n%v", problems)
			}
			if strings.Contains(err.Error(), "hunter2") {
				t.Errorf("a credential is quoted:\n%v", err)
			}
		})
	}
}

func key(rest string) string {
	return "policy: p\nkeys:\n  - name: a\n    sha256: HASH_A\n    " + rest
}

func TestMistakesAtOnePlaceAreAllReported(t *testing.T) {
	_, err := load(t, t.TempDir(), "data_dir: d")
	if err == nil || !strings.Contains(err.Error(), `needs "keys"`) || !strings.Contains(err.Error(), `needs "policy"`) {
		t.Errorf("got %v", err)
	}
}

func TestAFileThatSaysNothingIsRefused(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", "{}", "[]", "text", "policy: p\nkeys: [~]", "policy: p\nkeys: [a]", "a: [\n"} {
		if c, err := load(t, t.TempDir(), text); err == nil {
			t.Errorf("%q loads as %+v", text, c)
		}
	}
}

func TestPlaintextAllowsAnyAddress(t *testing.T) {
	if c := mustLoad(t, t.TempDir(), minimal+"listen: 0.0.0.0:80\nplaintext: true"); c.Listen != "0.0.0.0:80" {
		t.Errorf("listen is %q", c.Listen)
	}
}

func TestVariablesAreTextAndExpandOnce(t *testing.T) {
	t.Setenv("PDP_TEST_NAME", "a\", can: [admin] # ${PDP_TEST_PORT}")
	t.Setenv("PDP_TEST_PORT", "9000")
	c := mustLoad(t, t.TempDir(), `listen: 127.0.0.1:${PDP_TEST_PORT} # ${NOT_IN_COMMENTS}
policy: p
keys: [{name: &name "${PDP_TEST_NAME}", sha256: HASH_A, can: [decide], tenants: [*name, "$${KEPT}", $5]}]`)
	name := os.Getenv("PDP_TEST_NAME")
	if k := c.Keys[0]; c.Listen != "127.0.0.1:9000" || k.Name != name || len(k.Can) != 1 ||
		!slices.Equal(k.Tenants, []string{name, "${KEPT}", "$5"}) {
		t.Errorf("got %+v", c)
	}
}

func TestAnEmptyVariableDoesNotLiftARestriction(t *testing.T) {
	t.Setenv("PDP_TEST_EMPTY", "")
	for _, text := range []string{
		key("can: [decide]\n    tenants: ['${PDP_TEST_EMPTY}']"),
		key("can: [decide]\n    permissions: ['${PDP_TEST_EMPTY}*']"),
		minimal + "issuers: [{issuer: 'https://a.example.com', subject_prefix: '${PDP_TEST_EMPTY}'}]",
	} {
		if _, err := load(t, t.TempDir(), text); err == nil || !strings.HasSuffix(err.Error(), "PDP_TEST_EMPTY is empty") {
			t.Errorf("%s\ngives %v", text, err)
		}
	}
}

func TestAnIDWithAStrayCharacterIsAMistake(t *testing.T) {
	const issuer = minimal + "issuers:\n  - issuer: https://a.example.com\n    "
	for _, text := range []string{
		key("person: {id: ID}"), key("person: {id: a, tenant: ID}"), key("person: {id: a, roles: [b, ID]}"),
		key("can: [decide]\n    tenants: [ID]"), key("can: [decide]\n    audiences: [ID]"),
		issuer + "subject_prefix: ID", issuer + "people: {audience: ID, clients: [a]}", issuer + "people: {audience: a, clients: [ID]}",
	} {
		for value, stray := range map[string]bool{"dana\r": true, " dana": true, "dana\u00a0": true, "da\u200bna": true, "Dana Ólsen": false} {
			t.Setenv("PDP_TEST_ID", value)
			_, err := load(t, t.TempDir(), strings.Replace(text, "ID", "'${PDP_TEST_ID}'", 1))
			if (err != nil) != stray || stray && !strings.Contains(err.Error(), "invisible character") {
				t.Errorf("%s\nwith %q gives %v", text, value, err)
			}
		}
	}
}

func TestAnIDThatLooksLikeANumberIsTakenAsWritten(t *testing.T) {
	want := []string{"007", "1e3", "0x1F", "1.10", "1_000", "12345678901234567890", "true", "2030-01-01"}
	c := mustLoad(t, t.TempDir(), key("can: [decide]\n    tenants: ["+strings.Join(want, ", ")+"]"))
	if got := c.Keys[0].Tenants; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestOnlyKeysAndPolicyChangeWithoutARestart(t *testing.T) {
	dir := t.TempDir()
	running := mustLoad(t, dir, minimal)
	if got := running.NeedsRestart(mustLoad(t, dir, key("can: [admin]"))); got != nil {
		t.Errorf("new keys and policy need a restart for %v", got)
	}
	next := mustLoad(t, dir, minimal+"listen: localhost:1\nsecret_file: s\nredis: {url: 'redis://h'}")
	if got := running.NeedsRestart(next); !slices.Equal(got, []string{"audit", "listen", "redis", "secret_file"}) {
		t.Errorf("got %v", got)
	}
}
