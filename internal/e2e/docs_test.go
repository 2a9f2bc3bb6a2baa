package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/config"
)

// codeBlocks returns each fenced block of a page as its whole, its language and its code.
func codeBlocks(t *testing.T, page string) [][]string {
	blocks := regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$").FindAllStringSubmatch(apptest.File(t, page), -1)
	if len(blocks) == 0 {
		t.Fatalf("%s has no examples", page)
	}
	return blocks
}

func loadConfig(t *testing.T, text string) (*config.Config, error) {
	path := filepath.Join(t.TempDir(), "pdp.yaml")
	apptest.Write(t, path, text)
	return config.Load(path)
}

// shows reports whether got has all that a page shows, where "…" stands for any value.
func shows(page, got any) bool {
	switch page := page.(type) {
	case map[string]any:
		members, _ := got.(map[string]any)
		for name, value := range page {
			if members[name] == nil || !shows(value, members[name]) {
				return false
			}
		}
		return true
	case []any:
		items, _ := got.([]any)
		return slices.EqualFunc(page, items, shows)
	default:
		return page == got || page == "…"
	}
}

// Each sh block is followed by a json block with its output.
func TestTheAPIPagesExamplesPrintWhatItShows(t *testing.T) {
	replica := apptest.Start(t, blog(t))
	env := append(os.Environ(), "PDP_URL="+replica.URL, "PDP_KEY="+replica.Key(apptest.Agent), "APPROVER_KEY="+replica.Key("dana"),
		"no_proxy=127.0.0.1", "PATH="+filepath.Dir(grpcurl(t))+string(os.PathListSeparator)+os.Getenv("PATH"))
	blocks := codeBlocks(t, "docs/api.md")
	if len(blocks)%2 != 0 {
		t.Fatalf("the page has %d blocks", len(blocks))
	}
	for pair := range slices.Chunk(blocks, 2) {
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", pair[0][2])
		cmd.Env = env
		out, err := cmd.CombinedOutput()
		var page, got any
		check(t, json.Unmarshal([]byte(pair[1][2]), &page))
		if err != nil || json.Unmarshal(out, &got) != nil || !shows(page, got) {
			t.Errorf("%s\nprints %s (%v)", pair[0][2], out, err)
		}
		if token := regexp.MustCompile(`"token": ?"([^"]+)"`).FindSubmatch(out); token != nil {
			env = append(env, "TOKEN="+string(token[1]))
		}
	}
}

func TestTheConfigurationPagesExamplesLoad(t *testing.T) {
	t.Setenv("AGENT_KEY_SHA256", strings.Repeat("12", 32))
	t.Setenv("DANA_KEY_SHA256", strings.Repeat("34", 32))
	t.Setenv("ANA_KEY_SHA256", strings.Repeat("56", 32))
	t.Setenv("OPS_KEY_SHA256", strings.Repeat("78", 32))
	t.Setenv("REDIS_PASSWORD", "example")
	for _, block := range append(codeBlocks(t, "docs/configuration.md"), codeBlocks(t, "docs/gateway-credentials.md")...) {
		if _, err := loadConfig(t, block[2]); err != nil {
			t.Errorf("%s\n%v", block[2], err)
		}
	}
}
