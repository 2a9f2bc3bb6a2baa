package cli

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/agentpdp/agentpdp/internal/testwait"
)

// TestMain puts this test binary on PATH as pdp.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"pdp": func() { os.Exit(Main()) }})
}

func TestScripts(t *testing.T) {
	examples, err := filepath.Abs("../../examples")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			address := unusedAddress(t)
			env.Setenv("ADDRESS", address)
			env.Setenv("PDP_URL", "http://"+address)
			env.Setenv("BLOG", filepath.Join(examples, "blog"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// exits CODE COMMAND... is exec for one exit code.
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				got := 0
				err := ts.Exec(args[1], args[2:]...)
				if exit, ok := errors.AsType[*exec.ExitError](err); ok {
					got = exit.ExitCode()
				} else {
					ts.Check(err)
				}
				if strconv.Itoa(got) != args[0] {
					ts.Fatalf("exit code %d, want %s", got, args[0])
				}
			},
			// capture NAME FILE PATTERN sets a variable to the pattern's first group.
			"capture": func(ts *testscript.TestScript, _ bool, args []string) {
				match := regexp.MustCompile("(?m)" + args[2]).FindStringSubmatch(ts.ReadFile(args[1]))
				if match == nil {
					ts.Fatalf("no match for %s", args[2])
				}
				ts.Setenv(args[0], match[1])
			},
			// ready waits for the server at PDP_URL.
			"ready": func(ts *testscript.TestScript, _ bool, _ []string) { ts.Check(awaitReady(ts.Getenv("PDP_URL"))) },
		},
	})
}

func unusedAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

func awaitReady(url string) error {
	ready := testwait.Until(func() bool {
		res, err := http.Get(url + "/readyz")
		if err != nil {
			return false
		}
		defer res.Body.Close()
		return res.StatusCode == http.StatusOK
	})
	if !ready {
		return fmt.Errorf("gave up waiting for %s", url)
	}
	return nil
}
