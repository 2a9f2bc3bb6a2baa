package app

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/agentpdp/agentpdp/internal/quota"
	"github.com/agentpdp/agentpdp/internal/server"
)

// port is a listening socket. The zero value is one that is not configured.
type port struct {
	net.Listener
	url string
}

func (a *App) listen(ctx context.Context, setting, address string) (port, error) {
	if address == "" {
		return port{}, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return port{}, fmt.Errorf("%w; change `%s` in %s", err, setting, a.configPath)
	}
	a.closers = append(a.closers, func() error {
		_ = listener.Close() // A server that has run has closed it.
		return nil
	})
	bound, _ := listener.Addr().(*net.TCPAddr)
	scheme, host := "http://", bound.IP.String()
	if bound.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	if a.started.TLS != nil {
		scheme = "https://"
	}
	tcp, _ := listener.(*net.TCPListener)
	return port{quota.Listener(tcp, a.started.Limits.Connections, time.Minute), scheme + net.JoinHostPort(host, strconv.Itoa(bound.Port))}, nil
}

// servePorts serves until stop is called, which lets calls in flight finish. It calls failed if a port is lost.
func (a *App) servePorts(front *server.Server, failed func()) (stop func() error) {
	var secure *tls.Config
	listener := a.port.Listener
	if a.started.TLS != nil {
		secure = a.certificates.TLSConfig()
		listener = tls.NewListener(listener, secure)
	}
	var serving errgroup.Group
	serve := func(run func(net.Listener) error, on net.Listener) {
		serving.Go(func() error {
			defer failed()
			if err := run(on); err != nil && !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, grpc.ErrServerStopped) {
				return fmt.Errorf("serve: %w", err)
			}
			return nil
		})
	}
	web := front.HTTP()
	serve(web.Serve, listener)
	var fast *grpc.Server
	if a.grpcPort.Listener != nil {
		fast = front.GRPC(secure)
		serve(fast.Serve, a.grpcPort.Listener)
	}
	return func() error {
		grace, cancel := context.WithTimeout(context.Background(), a.started.StopTimeout+answerGrace)
		defer cancel()
		if fast != nil {
			serving.Go(func() error {
				defer context.AfterFunc(grace, fast.Stop)()
				fast.GracefulStop()
				return nil
			})
		}
		if web.Shutdown(grace) != nil {
			a.log.Warn("calls were still in flight, and were cut off", "stop_timeout", a.started.StopTimeout)
			_ = web.Close() // Its only error is from the listener, which Shutdown has closed.
		}
		return serving.Wait()
	}
}
