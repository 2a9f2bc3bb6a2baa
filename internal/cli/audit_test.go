package cli

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/audit/chain"
)

// audited starts a server, and returns the words that make a shell line the agent's, and the auditor's.
func audited(t *testing.T, dir string) (server *process, url, agent, auditor string) {
	address, key := unusedAddress(t), regexp.MustCompile(`pdp_\S+`)
	url = "http://" + address
	as := func(line string) string {
		return "env PDP_URL=" + url + " PDP_KEY=" + key.FindString(run(t, dir, line)) + " "
	}
	agent, auditor = as("pdp init --listen "+address), as("pdp keygen auditor --can audit >> pdp.yaml")
	server = startServer(t, dir, "pdp serve", url)
	return server, url, agent, auditor
}

func TestFollowOutlastsARestartAndRepeatsNothing(t *testing.T) {
	dir := t.TempDir()
	server, url, agent, auditor := audited(t, dir)
	follower := start(t, dir, auditor+"pdp audit query --follow --kind decision")
	follower.await("^TIME")
	run(t, dir, agent+"pdp decide post.read --subject before || true")
	follower.await(" before ")
	server.stop(syscall.SIGTERM)
	server = startServer(t, dir, "pdp serve", url)
	run(t, dir, agent+"pdp decide post.read --subject after || true")
	if out := follower.await("(?s).* after "); strings.Count(out, " before ") != 1 || strings.Count(out, "TIME") != 1 {
		t.Errorf("it printed:\n%s", out)
	}
	follower.stop(os.Interrupt)
	server.stop(syscall.SIGTERM)
}

func TestVerifyReadsWindowsFilesAndNoticesEveryChangedByte(t *testing.T) {
	dir := t.TempDir()
	server, _, _, auditor := audited(t, dir)
	write := func(name, text string) string {
		apptest.Write(t, filepath.Join(dir, name), text)
		return filepath.Join(dir, name)
	}
	key, checkpoint := run(t, dir, auditor+"pdp audit key"), run(t, dir, auditor+"pdp audit checkpoint")
	run(t, dir, auditor+"pdp audit export --out whole")
	server.stop(syscall.SIGTERM)

	utf16 := func(text string) string {
		text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		return text
	}
	var trust chain.Trust
	for _, encode := range []func(string) string{utf16, func(text string) string { return "\ufeff" + text }} {
		saved := func(name, text string) []string {
			return []string{write(name, encode(strings.ReplaceAll(text, "\n", "\r\n")))}
		}
		var err error
		if trust, err = readTrust(saved("key", key), saved("checkpoint", checkpoint), ""); err != nil {
			t.Fatal(err)
		}
		run(t, dir, "pdp audit verify whole whole --key key --checkpoint checkpoint")
	}
	whole := []byte(apptest.File(t, filepath.Join(dir, "whole")))
	for i := range whole {
		whole[i] ^= 1
		// The second file only repeats the first, and must still be checked.
		files := &exportFiles{paths: []string{filepath.Join(dir, "whole"), write("changed", string(whole))}}
		if _, err := files.verify(trust); err == nil || !strings.Contains(err.Error(), "changed, at byte ") {
			t.Fatalf("byte %d: %v", i, err)
		}
		whole[i] ^= 1
	}
}

func TestAStreamThatIsCutLeavesNoExport(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		_, _ = w.Write(make([]byte, 5)) // One empty message, and no end.
	}))
	defer server.Close()
	for _, format := range []string{"chain", "csv", "jsonl"} {
		dir := t.TempDir()
		out, err := shell(t, dir, "PDP_URL="+server.URL+" PDP_KEY=key pdp audit export --out cut --format "+format).CombinedOutput()
		if left, _ := os.ReadDir(dir); err == nil || len(left) > 0 {
			t.Errorf("%s: %v, leaving %v: %s", format, err, left, out)
		}
	}
}
