package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"connectrpc.com/connect/v2"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/internal/config"
)

const defaultListen = config.DefaultListen

// remote is how a command reaches a server. The key has no flag, as other users can read a process's arguments.
type remote struct {
	url  string
	json bool
}

func (r *remote) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&r.url, "url", "", "the server's `URL` (default $PDP_URL, or http://"+defaultListen+")")
	flags.BoolVar(&r.json, "json", false, "print JSON, as the API gives it")
}

func (r *remote) address() (url, key string) {
	return cmp.Or(r.url, os.Getenv("PDP_URL"), "http://"+defaultListen), os.Getenv("PDP_KEY")
}

// run returns a command's RunE that does its work with a client.
func (r *remote) run(do func(*cobra.Command, *pdp.Client, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		return r.call(func(client *pdp.Client) error { return do(cmd, client, args) })
	}
}

// call runs do with a client, and explains its failure.
func (r *remote) call(do func(*pdp.Client) error) error {
	url, key := r.address()
	secure, err := tlsFromEnvironment()
	if err != nil {
		return err
	}
	credential := "PDP_KEY"
	if key == "" && secure != nil && len(secure.Certificates) > 0 {
		credential = "PDP_CERT_FILE"
	} else if key == "" {
		return errors.New("set PDP_KEY to a key of the server; `pdp init`, `pdp keygen` and `pdp demo` print keys")
	}
	client, err := pdp.New(url, key, pdp.WithTLS(secure))
	if err != nil {
		return fmt.Errorf("check PDP_URL and PDP_KEY (%w)", err)
	}
	defer client.Close()

	err = do(client)
	failure, ok := errors.AsType[*connect.Error](err)
	switch {
	case !ok:
		return err
	case failure.Code() == connect.CodeUnauthenticated:
		return fmt.Errorf("%s did not accept %s: %s", url, credential, failure.Message())
	case !failure.IsRemote() && errors.As(err, new(x509.UnknownAuthorityError)):
		return fmt.Errorf("the certificate of %s is from an unknown authority; set PDP_CA_FILE to that authority's certificate", url)
	case !failure.IsRemote():
		return fmt.Errorf("no answer from a PDP at %s; check PDP_URL and that `pdp serve` is running (%s)", url, failure.Message())
	default:
		return failure
	}
}

// tlsFromEnvironment returns nil when the system's authorities will do and there is no certificate to present.
func tlsFromEnvironment() (*tls.Config, error) {
	ca, cert, key := os.Getenv("PDP_CA_FILE"), os.Getenv("PDP_CERT_FILE"), os.Getenv("PDP_CERT_KEY_FILE")
	var secure *tls.Config
	if ca+cert+key != "" {
		secure = new(tls.Config)
	}
	if ca != "" {
		text, err := os.ReadFile(ca)
		if err != nil {
			return nil, fmt.Errorf("read PDP_CA_FILE: %w", err)
		}
		secure.RootCAs = x509.NewCertPool()
		if !secure.RootCAs.AppendCertsFromPEM(text) {
			return nil, errors.New("PDP_CA_FILE must name a file of PEM certificates")
		}
	}
	if cert+key != "" {
		pair, err := tls.LoadX509KeyPair(cert, cmp.Or(key, cert))
		if _, unread := errors.AsType[*os.PathError](err); unread {
			// The path is not quoted: it may be the key itself, set by mistake.
			err = errors.Unwrap(err)
		}
		if err != nil {
			return nil, fmt.Errorf("PDP_CERT_FILE and PDP_CERT_KEY_FILE must name the PEM files of a certificate and its key: %w", err)
		}
		secure.Certificates = []tls.Certificate{pair}
	}
	return secure, nil
}

// ask makes one call through a generated stub, which has no deadline of its own.
func ask[Req, Res any](ctx context.Context, rpc func(context.Context, Req) (Res, error), req Req) (Res, error) {
	ctx, cancel := context.WithTimeout(ctx, pdp.DefaultTimeout)
	defer cancel()
	return rpc(ctx, req)
}
