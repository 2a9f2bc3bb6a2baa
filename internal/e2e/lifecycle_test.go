package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/app"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// begin starts a call, and returns once its handler is waiting for the body. Finishing it sends the body.
func begin(t *testing.T, replica *apptest.Replica, path, body string) (conn net.Conn, finish func() apptest.Response) {
	conn, err := dial(t, replica)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: pdp\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\n"+
		"Content-Length: %d\r\nExpect: 100-continue\r\n\r\n", path, replica.Key(apptest.Agent), len(body))
	replies := bufio.NewReader(conn)
	read := func() apptest.Response {
		res, err := http.ReadResponse(replies, nil)
		check(t, err)
		defer res.Body.Close()
		text, err := io.ReadAll(res.Body)
		check(t, err)
		return apptest.Response{Status: res.StatusCode, Body: string(text)}
	}
	wantResponse(t, read(), http.StatusContinue, "")
	return conn, func() apptest.Response {
		fmt.Fprint(conn, body)
		return read()
	}
}

func dial(t *testing.T, replica *apptest.Replica) (net.Conn, error) {
	return new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(replica.URL, "http://"))
}

func TestAStopFinishesCallsAndEndsWaits(t *testing.T) {
	replica := apptest.New(t, blog(t)).Launch()
	token := replica.Client(apptest.Agent, apptest.GRPC).Decide(publish).GetApproval().GetToken()
	_, charge := begin(t, replica, decidePath, refund)
	_, wait := begin(t, replica, "/pdp.v1.ApprovalService/GetApproval", `{"token": "`+token+`", "wait": "300s"}`)

	replica.Interrupt()
	testwait.For(t, "the port to close", func() bool {
		conn, err := dial(t, replica)
		return err != nil || conn.Close() != nil
	})
	wantResponse(t, charge(), http.StatusOK, "OUTCOME_GRANTED")
	wantResponse(t, wait(), http.StatusOK, "APPROVAL_STATE_PENDING")
	check(t, replica.Stop())
	if strings.Contains(replica.Log.String(), "cut off") {
		t.Error("calls were cut off")
	}
	replica.Restart()
	wantRemaining(t, replica.Client(apptest.Agent, apptest.JSON).Decide(refund), 1400)
}

// startAndStop returns the error that keeps a replica from starting, or else how it stopped.
func startAndStop(t *testing.T, config string) error {
	ctx, stop := context.WithCancel(t.Context())
	running, err := app.Start(ctx, app.Options{ConfigPath: config, Log: slog.New(slog.DiscardHandler)})
	if stop(); err != nil {
		return err
	}
	return running.Wait()
}

func wantNoStart(t *testing.T, config, text string) {
	t.Helper()
	if err := startAndStop(t, config); err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("want an error that says %q, got %v", text, err)
	}
}

func TestAStoreOpensOnlyUnderItsOwnSecret(t *testing.T) {
	apptest.EachStore(t, func(t *testing.T, redis *storetest.Redis) {
		deployment := apptest.New(t, apptest.Options{Policy: open, Redis: redis})
		config, secret := deployment.NewConfig(), filepath.Join(deployment.Dir, "secret")
		check(t, os.Remove(secret))
		if redis != nil {
			wantNoStart(t, config, "give every replica the same")
			apptest.Write(t, secret, strings.Repeat("12", 32))
		}
		check(t, startAndStop(t, config))

		rename(t, secret, secret+".kept")
		wantNoStart(t, config, "restore that file")
		apptest.Write(t, secret, strings.Repeat("34", 32))
		wantNoStart(t, config, "not the secret that this store was written under")
		rename(t, secret+".kept", secret)
		check(t, startAndStop(t, config))
	})
}

func TestAFailedStartSaysWhy(t *testing.T) {
	replica := apptest.Start(t, apptest.Options{Policy: open})
	wantNoStart(t, replica.ConfigFile, "another process")

	second := replica.NewConfig()
	free := apptest.File(t, second)
	apptest.Write(t, second, strings.Replace(free, "127.0.0.1:0", strings.TrimPrefix(replica.URL, "http://"), 1))
	wantNoStart(t, second, "change `listen`")
	apptest.Write(t, second, free)
	check(t, startAndStop(t, second))

	apptest.Write(t, replica.PolicyFile, open+"\nrulez: []")
	wantNoStart(t, second, "policy.yaml:5:1")
}
