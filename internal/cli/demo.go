package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentpdp/agentpdp/internal/app"
)

// demoBody is the request of the printed curl line: a denial, as that shows the most.
const demoBody = `{"subject":{"id":"ana","tenant":"acme","roles":["member"]},` +
	`"actor":{"id":"writer-bot"},"delegation":{"scopes":["post:read","post:update"]},"permission":"post.update",` +
	`"data":{"id":"p1","orgId":"acme","authorId":"ana","locked":true}}`

const demoInvitation = `
Ask it yourself:

curl -sS -w '\n' %[1]s/pdp.v1.DecisionService/Decide -H 'Authorization: Bearer %[2]s' -H 'Content-Type: application/json' -d '%[3]s'

Or see the approvals as dana:

PDP_URL=%[1]s PDP_KEY=%[4]s %[6]s approvals list --state all

Or the audit trail:

PDP_URL=%[1]s PDP_KEY=%[7]s %[6]s audit query

Or open %[1]s/console, which has a day of made-up activity, and sign in with a key:

  as dana, who approves:                 %[4]s
  as sam, who audits and can revoke:     %[8]s

Edit %[5]s and the answers change.
Serving on %[1]s until Ctrl-C, which removes the keys and the state. "pdp init" writes a setup to keep.
`

func newDemo(now func() time.Time) *cobra.Command {
	var once bool
	var listen string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Start a throwaway server and show what it decides",
		Long: "Start a real server in a temporary folder with fresh keys, show a grant, a denial and an approval from\n" +
			"request to use, verify the audit trail, and keep serving, with sample activity in the console.",
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
			return demo(cmd.Context(), cmd.OutOrStdout(), app.Options{Log: log, Now: now}, freeAddress(listen), once)
		},
	}
	cmd.Flags().BoolVar(&once, "once", false, "exit after the tour")
	cmd.Flags().StringVar(&listen, "listen", defaultListen, "the `ADDRESS` to serve on; a free port if it is taken")
	return cmd
}

func demo(ctx context.Context, out io.Writer, options app.Options, listen string, once bool) error {
	ctx, stop := untilSignal(ctx)
	defer stop()
	dir, err := os.MkdirTemp("", "pdp-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s, err := newStarter()
	if err == nil {
		err = s.addAuditor()
	}
	if err != nil {
		return err
	}
	if err := s.write(dir, listen); err != nil {
		return err
	}
	setup, err := newDemoSetup(dir, options.Now)
	if err != nil {
		return err
	}
	defer setup.close()
	options.ConfigPath, options.Now = filepath.Join(dir, configFile), setup.now
	server, err := app.Start(ctx, options)
	if err != nil {
		return err
	}

	fmt.Fprintf(out, "A PDP is running on %s. The agent writer-bot acts for ana, a member of acme.\n", server.URL())
	if err = runTour(ctx, out, server.URL(), dir, s); err == nil && !once {
		err = setup.play(ctx, server.URL(), s)
	}
	if err != nil || once {
		stop()
	} else {
		fmt.Fprintf(out, demoInvitation, server.URL(), s.agentKey, demoBody, s.approverKey,
			filepath.Join(dir, "policy", "policy.yaml"), ownCommand(), s.auditorKey, setup.securityKey)
	}
	return errors.Join(err, server.Wait())
}

// ownCommand returns the word that runs this program in another shell. Under `go run` there is no pdp on the PATH.
func ownCommand() string {
	path, err := os.Executable()
	if installed, _ := exec.LookPath("pdp"); err != nil || installed == path {
		return "pdp"
	}
	return shellQuote(path)
}

// freeAddress returns the address or, if that cannot be listened on, its host with a port for the system to choose.
func freeAddress(address string) string {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return address // Loading the configuration reports the mistake.
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return net.JoinHostPort(host, "0")
	}
	defer listener.Close()
	return address
}
