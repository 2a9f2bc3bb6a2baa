package redis_test

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/store/redis"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// tryOpen opens a store, commits and closes it, and returns what was logged.
func tryOpen(t *testing.T, config redis.Config) (string, error) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	defer func() { must(t, log.Close()) }()
	s, openErr := redis.Open(t.Context(), config, slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})))
	if openErr == nil {
		openErr = commit(t, s, spend())
		must(t, s.Close())
	}
	logged, err := os.ReadFile(log.Name())
	must(t, err)
	return string(logged), openErr
}

func TestRedisThatCanForgetIsRefusedWithItsRemedy(t *testing.T) {
	for setting, remedy := range map[string]string{
		"maxmemory-policy volatile-lru": "`maxmemory-policy noeviction`",
		"appendonly no":                 "`appendonly yes` and `appendfsync always`",
		"appendfsync everysec":          "`appendonly yes` and `appendfsync always`",
		"no-appendfsync-on-rewrite yes": "`no-appendfsync-on-rewrite no`",
	} {
		t.Run(setting, func(t *testing.T) {
			config := storetest.StartRedis(t, setting).Config()
			for _, replicas := range []int{1, 0} {
				config.MinReplicas = &replicas
				_, err := tryOpen(t, config)
				wantError(t, err, redis.ErrUnsafe, remedy)
			}
			config.AllowDataLoss = true
			if logged, err := tryOpen(t, config); err != nil || !strings.Contains(logged, remedy) {
				t.Errorf("with allow_data_loss: error %v, log %q", err, logged)
			}
		})
	}
}

func TestRedisThatWouldNotReplayItsFileIsRefused(t *testing.T) {
	const user = "user pdp on >PASSWORD ~* &* +@all"
	start := func(users ...string) (*storetest.Redis, redis.Config) {
		r := storetest.StartRedis(t, users...)
		return r, redis.Config{URL: "redis://pdp:PASSWORD@" + r.Masters[0].Addr()}
	}
	const remedy = "user default off ~pdp:* +@write"
	for _, rules := range []string{"off", "off ~other:* +@all", "on nopass ~* +@all -@stream"} {
		_, config := start(user, "user default "+rules)
		_, err := tryOpen(t, config)
		wantError(t, err, redis.ErrUnsafe, remedy)
	}
	_, config := start(user+" -acl", "user default off")
	if logged, err := tryOpen(t, config); err != nil || !strings.Contains(logged, remedy) {
		t.Errorf("with the ACL hidden: error %v, log %q", err, logged)
	}

	r, config := start(user, remedy)
	if logged, err := tryOpen(t, config); err != nil || logged != "" {
		t.Errorf("with the remedy: error %v, log %q", err, logged)
	}
	r.Restart()
	wantSpent(t, storetest.OpenRedis(t, config), 1)
}

func TestReplicaStandsInForSyncing(t *testing.T) {
	r := storetest.StartSentinel(t)
	r.Masters[0].Do("CONFIG", "SET", "appendfsync", "everysec")
	_, err := tryOpen(t, r.Config())
	must(t, err)
	direct := redis.Config{URL: "redis://" + r.Masters[0].Addr()}
	if logged, err := tryOpen(t, direct); err != nil || !strings.Contains(logged, "replicas=1") {
		t.Errorf("error %v, log %q", err, logged)
	}
	direct.MinReplicas = new(0)
	_, err = tryOpen(t, direct)
	wantError(t, err, redis.ErrUnsafe, "`redis.min_replicas` unset")
	_, err = tryOpen(t, redis.Config{URL: "redis://" + r.Replicas[0].Addr()})
	wantError(t, err, nil, "it is a replica")
	_, err = tryOpen(t, redis.Config{URL: r.URL()})
	wantError(t, err, nil, "redis.sentinel_master")
}

func TestAStartWaitsForAFailoverToBeKnown(t *testing.T) {
	r := storetest.StartSentinel(t)
	master, config := r.Masters[0], r.Config()
	config.MinReplicas = new(0)
	master.Do("CONFIG", "RESETSTAT")
	master.Do("REPLICAOF", "127.0.0.1", storetest.FreePort(t))
	opened := make(chan error)
	go func() {
		s, err := redis.Open(t.Context(), config, slog.New(slog.DiscardHandler))
		if err == nil {
			err = s.Close()
		}
		opened <- err
	}()
	testwait.For(t, "a second look at the master", func() bool {
		return regexp.MustCompile(`cmdstat_config\|get:calls=([2-9]|\d\d)`).MatchString(fmt.Sprint(master.Do("INFO", "commandstats")))
	})
	master.Do("REPLICAOF", "NO", "ONE")
	must(t, <-opened)
}

func TestEveryMasterOfAClusterIsInspected(t *testing.T) {
	r := storetest.StartCluster(t)
	r.Masters[0].Do("CONFIG", "SET", "maxmemory", "200mb")
	r.Masters[1].Do("CONFIG", "SET", "maxmemory", "100mb")
	if limit, err := storetest.OpenRedis(t, r.Config()).MaxMemory(t.Context()); err != nil || limit != 100<<20 {
		t.Errorf("MaxMemory = %d, %v", limit, err)
	}
	r.Masters[1].Do("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
	_, err := tryOpen(t, r.Config())
	wantError(t, err, redis.ErrUnsafe, r.Masters[1].Addr())
	_, err = tryOpen(t, redis.Config{URL: r.URL()})
	wantError(t, err, nil, "`redis.cluster: true`")
}

func TestHiddenConfigIsAWarning(t *testing.T) {
	logged, err := tryOpen(t, storetest.StartRedis(t, `rename-command CONFIG ""`).Config())
	if err != nil || !strings.Contains(logged, "does not show whether it syncs") {
		t.Errorf("error %v, log %q", err, logged)
	}
	_, err = tryOpen(t, storetest.StartRedis(t, `rename-command CONFIG ""`, "appendonly no").Config())
	wantError(t, err, redis.ErrUnsafe, "`appendonly yes`")
}

func TestDocumentedACLIsEnough(t *testing.T) {
	docs, err := os.ReadFile("../../../docs/storage.md")
	must(t, err)
	_, rules, _ := bytes.Cut(docs, []byte("\nuser pdp "))
	rules, _, _ = bytes.Cut(rules, []byte("\n"))
	r := storetest.StartRedis(t, "user pdp "+string(rules))
	if logged, err := tryOpen(t, redis.Config{URL: "redis://pdp:PASSWORD@" + r.Masters[0].Addr()}); err != nil || logged != "" {
		t.Errorf("error %v, log %q", err, logged)
	}
	databases := 0
	storetest.Run(t, func(t *testing.T) store.Store {
		r.Masters[0].Do("FLUSHALL")
		databases++
		return storetest.OpenRedis(t, redis.Config{URL: fmt.Sprintf("redis://pdp:PASSWORD@%s/%d", r.Masters[0].Addr(), databases%2)})
	})
}

func TestPasswordStaysOutOfErrorsAndLogs(t *testing.T) {
	const password = "hunter2"
	guarded := storetest.StartRedis(t, "requirepass other").Masters[0].Addr()
	echoing := storetest.StartRedis(t, `rename-command HELLO ""`, `rename-command AUTH ""`).Masters[0].Addr()
	dead := storetest.StartRedis(t)
	dead.Kill()
	for _, rest := range []string{"@" + guarded, "@" + echoing, "@" + dead.Masters[0].Addr(), "%zz@" + guarded, "/x@" + guarded, "@" + guarded + "/x"} {
		for _, config := range []redis.Config{{}, {Cluster: true}, {SentinelMaster: "m", SentinelPassword: password}} {
			config.URL = "redis://user:" + password + rest
			if logged, err := tryOpen(t, config); err == nil || strings.Contains(err.Error()+logged, password) {
				t.Errorf("%+v: error %v, log %q", config, err, logged)
			}
		}
	}
}

func TestTLSTrustsOnlyTheCAFile(t *testing.T) {
	// httptest holds a certificate for 127.0.0.1.
	holder := httptest.NewTLSServer(nil)
	holder.Close()
	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		must(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	key, err := x509.MarshalPKCS8PrivateKey(holder.TLS.Certificates[0].PrivateKey)
	must(t, err)
	certFile, keyFile, port := write("CERTIFICATE", holder.Certificate().Raw), write("PRIVATE KEY", key), storetest.FreePort(t)
	storetest.StartRedis(t, "tls-port "+port, "tls-cert-file "+certFile, "tls-key-file "+keyFile, "tls-auth-clients no")
	url := "rediss://127.0.0.1:" + port
	_, err = tryOpen(t, redis.Config{URL: url, CAFile: certFile})
	must(t, err)
	_, err = tryOpen(t, redis.Config{URL: url})
	wantError(t, err, store.ErrUnavailable, "certificate")
	_, err = tryOpen(t, redis.Config{URL: url, CAFile: keyFile})
	wantError(t, err, nil, "no PEM certificate")
}

func TestConfigMistakesNameTheirKey(t *testing.T) {
	const url = "redis://127.0.0.1"
	must(t, redis.Config{URL: url, Cluster: true, Addrs: []string{"[::1]:7000"}}.Validate())
	for _, mistake := range []struct {
		key    string
		config redis.Config
	}{
		{"url", redis.Config{}},
		{"url", redis.Config{URL: "http://127.0.0.1"}},
		{"url", redis.Config{URL: url + "?max_retries=3"}},
		{"url", redis.Config{URL: url + "/1", Cluster: true}},
		{"cluster", redis.Config{URL: url, Cluster: true, SentinelMaster: "m"}},
		{"sentinel_password", redis.Config{URL: url, SentinelPassword: "p"}},
		{"addrs", redis.Config{URL: url, Addrs: []string{"a:1"}}},
		{"addrs[0]", redis.Config{URL: url, Cluster: true, Addrs: []string{"a"}}},
		{"ca_file", redis.Config{URL: url, CAFile: "ca.pem"}},
		{"key_prefix", redis.Config{URL: url, KeyPrefix: "{a}"}},
		{"min_replicas", redis.Config{URL: url, MinReplicas: new(-1)}},
	} {
		wantError(t, mistake.config.Validate(), nil, "redis."+mistake.key)
	}
}
