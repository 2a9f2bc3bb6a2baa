package e2e

import (
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	yaml "go.yaml.in/yaml/v4"

	"github.com/agentpdp/agentpdp/internal/app"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// With no containers, the paths and the host that Compose would provide are replaced by real ones.
func TestTheComposeExamplesFilesServeOnARedisThatIsSafe(t *testing.T) {
	dir := t.TempDir()
	apptest.Write(t, filepath.Join(dir, "setup.sh"), apptest.File(t, "deploy/compose/setup.sh"))
	setup := func() ([]byte, error) {
		return exec.CommandContext(t.Context(), "sh", filepath.Join(dir, "setup.sh")).CombinedOutput()
	}
	printed, err := setup()
	check(t, err)
	if out, err := setup(); err == nil {
		t.Errorf("a second run replaced the secret: %s", out)
	}
	for line := range strings.Lines(apptest.File(t, filepath.Join(dir, ".env"))) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if t.Setenv(name, value); !strings.Contains(apptest.File(t, "deploy/compose/compose.yaml"), "${"+name+":") {
			t.Errorf("compose.yaml does not pass on %s", name)
		}
	}

	redis := storetest.StartRedis(t, "appendonly no", "maxmemory-policy allkeys-lru", strings.NewReplacer(
		"dir /data", "", "/run/secrets", filepath.Join(dir, "secrets")).Replace(apptest.File(t, "deploy/compose/redis.conf")))
	path := filepath.Join(dir, "pdp.yaml")
	apptest.Write(t, path, strings.NewReplacer(
		"0.0.0.0:8470", "127.0.0.1:0", "/etc/pdp/policy", apptest.Path(t, "examples/blog"), "/var/lib/pdp", "data",
		"/run/secrets", "secrets", "redis:6379", redis.Masters[0].Addr()).Replace(apptest.File(t, "deploy/compose/pdp.yaml")))
	running, err := app.Start(t.Context(), app.Options{ConfigPath: path, Log: slog.New(slog.NewTextHandler(t.Output(), nil))})
	check(t, err)
	t.Cleanup(func() { check(t, running.Wait()) })
	key := func(name string) string {
		return string(regexp.MustCompile(name + `_KEY=(\S+)`).FindSubmatch(printed)[1])
	}
	replica := &apptest.Replica{URL: running.URL()}
	asked, err := holding(t, replica, key("AGENT")).Decisions.Decide(t.Context(), apptest.Request(t, publish))
	check(t, err)
	redis.Restart()
	testwait.For(t, "the approval to outlast a restart of Redis", func() bool {
		_, err := approveAs(t.Context(), holding(t, replica, key("APPROVER")), asked.GetDecision().GetApproval().GetToken())
		return err == nil
	})

	host, port, _ := strings.Cut(redis.Masters[0].Addr(), ":")
	if out, _ := exec.CommandContext(t.Context(), "redis-cli", "-h", host, "-p", port, "ping").CombinedOutput(); !strings.Contains(string(out), "NOAUTH") {
		t.Errorf("with no password, Redis says %s", out)
	}
	snapshot := exec.CommandContext(t.Context(), "redis-cli", "-h", host, "-p", port, "--user", "operator", "--rdb", filepath.Join(dir, "pdp.rdb"))
	snapshot.Env = append(os.Environ(), "REDISCLI_AUTH="+os.Getenv("REDIS_OPERATOR_PASSWORD"))
	if out, err := snapshot.CombinedOutput(); err != nil {
		t.Errorf("the operator cannot take a snapshot: %s", out)
	}
}

func TestTheKubernetesExamplesConfigurationLoadsAndNamesWhatIsMounted(t *testing.T) {
	manifests := apptest.File(t, "deploy/kubernetes/pdp.yaml")
	var first struct{ Data map[string]string }
	check(t, yaml.Unmarshal([]byte(strings.Split(manifests, "\n---\n")[0]), &first))
	t.Setenv("REDIS_PASSWORD", "example")
	c, err := loadConfig(t, first.Data["pdp.yaml"])
	check(t, err)
	for _, dir := range []string{c.Policy, c.DataDir, filepath.Dir(c.SecretFile), filepath.Dir(c.TLS.Cert), filepath.Dir(c.TLS.Key)} {
		if !regexp.MustCompile("mountPath: " + dir + "[,}]").MatchString(manifests) {
			t.Errorf("nothing is mounted at %s", dir)
		}
	}
}

// Prometheus sees no increase in the first sample of a series, so an alert on one that starts above zero is missed.
func TestTheOperationsPageAlertsOnSeriesThatExistFromTheStart(t *testing.T) {
	scraped := scrape(apptest.Start(t, apptest.Options{Policy: open}))
	alerts := regexp.MustCompile(`(pdp_[a-z_]+)(?:\{(\w+)=~?"(.*?)"\})?`).FindAllStringSubmatch(apptest.File(t, "docs/operations.md"), -1)
	if len(alerts) == 0 {
		t.Fatal("the page has no alerts")
	}
	for _, alert := range alerts {
		for value := range strings.SplitSeq(alert[3], `\|`) {
			series := alert[1]
			if alert[2] != "" {
				series += fmt.Sprintf("{%s=%q} 0", alert[2], value)
			}
			if !strings.Contains(scraped, "\n"+series) {
				t.Errorf("there is no %s", series)
			}
		}
	}
}
