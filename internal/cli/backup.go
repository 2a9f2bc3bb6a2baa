package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"

	"connectrpc.com/connect/v2"
	"github.com/spf13/cobra"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/internal/durable"
	"github.com/agentpdp/agentpdp/internal/store/embedded"
	"github.com/agentpdp/agentpdp/internal/visible"
)

func newBackup() *cobra.Command {
	server := &remote{}
	var path string
	cmd := onServer(server, "backup --out FILE", "Copy a running server's embedded store to a file",
		func(cmd *cobra.Command, _ *pdp.Client) error {
			ctx, stop := untilSignal(cmd.Context()) // Catching Ctrl-C lets the partial file be removed.
			defer stop()
			if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) || path == "-" {
				return fmt.Errorf("--out must name a new file, and %s cannot be one; nothing was written", path)
			}
			if err := durable.Create(path, func(w io.Writer) error { return fetchBackup(ctx, server, w) }); err != nil {
				return err
			}
			if server.json {
				return printValue(cmd.OutOrStdout(), map[string]string{"file": path})
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s. It holds the audit trail unencrypted, so keep it private.\n"+
				"A restore also needs secret_file and audit.archive_dir, which are not in it.\n", visible.Line(path))
			return err
		})
	cmd.Flags().Var(&nonEmptyFlag{singleUseFlag{value: &path}}, "out", "the `FILE` to write, whole or not at all")
	_ = cmd.MarkFlagRequired("out") // It fails only for an unknown flag.
	return cmd
}

// fetchBackup fails unless what it has written is a whole backup.
func fetchBackup(ctx context.Context, server *remote, to io.Writer) error {
	url, key := server.address()
	secure, err := tlsFromEnvironment()
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(url, "/")+"/backup", nil)
	if err != nil {
		return err
	}
	if key != "" {
		req.Header.Set("Authorization", "Bearer "+key)
	}
	// A transport follows no redirect, which could take the key elsewhere.
	res, err := (&http.Transport{TLSClientConfig: secure, Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return connect.NewError(connect.CodeUnavailable, err.Error())
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		why, _ := io.ReadAll(io.LimitReader(res.Body, 1024)) // The status says enough without it.
		return fmt.Errorf("%s answered %s: %s", url, res.Status, strings.TrimSpace(string(why)))
	}
	if err := embedded.Unpack(io.Discard, io.TeeReader(res.Body, to)); err != nil {
		return fmt.Errorf("no backup was written: %w", err)
	}
	return nil
}
