package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"time"
)

// proxyVariable makes the driver run as the gateway's baseline, and names the server to forward to.
const proxyVariable = "PDP_BENCH_PROXY"

// serveReverseProxy is Go's reverse proxy with nothing added, except that it keeps a connection for each caller.
func serveReverseProxy(upstream, address string) int {
	target, err := url.Parse(upstream)
	if err == nil {
		proxy := &httputil.ReverseProxy{
			Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
			Transport: &http.Transport{MaxIdleConnsPerHost: 64},
		}
		err = (&http.Server{Addr: address, Handler: proxy, ReadHeaderTimeout: time.Minute}).ListenAndServe()
	}
	fmt.Fprintln(os.Stderr, err)
	return 1
}

func (s *scene) startReverseProxy(ctx context.Context, upstream string) error {
	addresses, err := freeAddresses(ctx, 1)
	if err != nil {
		return err
	}
	s.address = addresses[0]
	if err := s.serve(nil, []string{proxyVariable + "=" + upstream}, s.address); err != nil {
		return err
	}
	return s.server.awaitPort(ctx, s.address)
}
