package realmcp

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
)

// wantRefusal checks the form that every client accepts, even from a tool with an output schema.
func wantRefusal(t *testing.T, result object) {
	t.Helper()
	meta, _ := withoutEnvelope(result)["_meta"].(object)
	if result["isError"] != true || text(result) == "" || len(meta) == 0 || result["structuredContent"] != nil {
		t.Fatalf("want an error result with text, the problem in _meta and no structured content, got %s", show(result))
	}
}

func wantNoFile(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Stat(path); !os.IsNotExist(err) {
		t.Errorf("the refused call made %s", path)
	}
}

func TestAFileIsWrittenAsItWasSentOrNotAtAll(t *testing.T) {
	t.Parallel()
	const password = "c0rrect-h0rse-Battery"
	const env = "PORT=3000\nDATABASE_URL=postgres://app:" + password + "@db.example.com/app\n"
	root := t.TempDir()
	s := filesystem(t, root).behindGateway(t, "")
	eachClient(t, func(t *testing.T, c client) {
		conn := s.connect(t, c)
		conn.tools() // A client checks results only against the output schemas that it has listed.
		path := func(name string) string { return filepath.Join(root, c.name+name) }

		t.Run("key_bindings_are_written_whole", func(t *testing.T) {
			const bindings = `[{"key": "ctrl+shift+down", "command": "editor.action.copyLinesDownAction"}]`
			conn.in(t).use("write_file", object{"path": path(".json"), "content": bindings})
			wantEqual(t, "the file", apptest.File(t, path(".json")), bindings)
		})
		t.Run("a_password_in_a_url_is_refused", func(t *testing.T) {
			result := conn.in(t).call("write_file", object{"path": path(".new"), "content": env})
			wantRefusal(t, result)
			wantContains(t, "the refusal", text(result), "content")
			wantNoFile(t, path(".new"))
			if strings.Contains(show(result), password) {
				t.Errorf("the refusal quotes the password: %s", show(result))
			}
		})
		t.Run("a_redacted_file_is_not_written_back", func(t *testing.T) {
			apptest.Write(t, path(".env"), env)
			read := conn.in(t).call("read_text_file", object{"path": path(".env")})
			blocks := objects(read["content"])
			if strings.Contains(show(read), password) || len(blocks) == 0 {
				t.Fatalf("the file was read as %s", show(read))
			}
			redacted, _ := blocks[0]["text"].(string)
			wantContains(t, "the file as it was read", redacted, "PORT=3000\n", "[REDACTED:")
			wantContains(t, "the notice beside the file", strings.ToLower(strings.TrimPrefix(text(read), redacted)), "redact")

			result := conn.in(t).call("write_file", object{"path": path(".env"), "content": strings.Replace(redacted, "3000", "4000", 1)})
			wantRefusal(t, result)
			wantContains(t, "the refusal", strings.ToLower(text(result)), "content", "redact")
			wantEqual(t, "the file", apptest.File(t, path(".env")), env)
		})
	})
}

var approvalURL = regexp.MustCompile(`https?://\S+/approvals/([\w-]+)`)

func TestAToolWithAnOutputSchemaIsDeniedOrApproved(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	s := filesystem(t, root).behindGateway(t,
		"skills: {write_file: {permission: agent.spend}, create_directory: {permission: agent.manage, advertise: true}}")
	eachClient(t, func(t *testing.T, c client) {
		conn, path := s.connect(t, c), filepath.Join(root, c.name)
		tools, before := conn.tools(), len(s.received(t, "tools/call"))
		for _, name := range []string{"write_file", "create_directory"} {
			if tools[conn.prefix+name]["outputSchema"] == nil {
				t.Fatalf("%s is not listed with an output schema", name)
			}
		}
		wantRefusal(t, conn.call("create_directory", object{"path": path}))

		write := object{"path": path, "content": "approved"}
		asked := conn.call("write_file", write)
		wantRefusal(t, asked)
		wantNoFile(t, path)
		link := approvalURL.FindStringSubmatch(text(asked))
		if link == nil {
			t.Fatalf("the text does not say where to approve: %s", show(asked))
		}
		wantContains(t, "the problem", show(asked["_meta"]), link[0])
		s.gateway.Client(gatewaytest.Approver, apptest.JSON).Approve(link[1])

		wantRefusal(t, conn.call("write_file", object{"path": path, "content": "not what was approved"}))
		wantContains(t, "the approved call's result", conn.use("write_file", write), "Successfully wrote")
		wantEqual(t, "the file", apptest.File(t, path), "approved")
		wantRefusal(t, conn.call("write_file", write))
		wantEqual(t, "the number of calls that reached the server", len(s.received(t, "tools/call"))-before, 1)
	})
}
