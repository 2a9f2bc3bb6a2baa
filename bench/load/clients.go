package load

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
)

// Route is one method of a server.
type Route struct {
	Path string
	// ContentType is ignored by gRPC.
	ContentType string
	// Key, unless empty, is sent as a bearer token.
	Key string
	// Header has more headers, and is ignored by gRPC.
	Header http.Header
}

// Send posts an encoded request and returns the encoded answer, which is valid until the next call. It is not safe for
// concurrent use.
type Send func(request []byte) ([]byte, error)

// Dialer makes a Send for each caller. Its connections close when the context that it was made with ends.
type Dialer func(Route) (Send, error)

// HTTP gives each caller an HTTP/1.1 connection. It bypasses http.Client, which costs more than the servers measured.
func HTTP(ctx context.Context, address string) Dialer {
	return func(route Route) (Send, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		out := fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Type: %s\r\n", route.Path, address, route.ContentType)
		if route.Key != "" {
			out = fmt.Appendf(out, "Authorization: Bearer %s\r\n", route.Key)
		}
		for name := range route.Header {
			out = fmt.Appendf(out, "%s: %s\r\n", name, route.Header.Get(name))
		}
		out = append(out, "Content-Length: "...)
		head, in, body := len(out), bufio.NewReaderSize(conn, 64<<10), new(bytes.Buffer)
		return func(request []byte) ([]byte, error) {
			out = append(append(strconv.AppendInt(out[:head], int64(len(request)), 10), "\r\n\r\n"...), request...)
			if _, err := conn.Write(out); err != nil {
				return nil, err
			}
			res, err := http.ReadResponse(in, nil)
			if err != nil {
				return nil, err
			}
			defer res.Body.Close()
			body.Reset()
			if _, err := body.ReadFrom(res.Body); err != nil {
				return nil, err
			}
			if res.StatusCode != http.StatusOK {
				return nil, fmt.Errorf("%s answered %s: %.300q", route.Path, res.Status, body)
			}
			return body.Bytes(), nil
		}, nil
	}
}

// GRPC has its callers share one grpc-go connection, as those in an application would.
func GRPC(ctx context.Context, address string) Dialer {
	conn, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithDisableRetry(),
		grpc.WithDefaultCallOptions(grpc.ForceCodec(encoded{})))
	if err == nil {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
	}
	return func(route Route) (Send, error) {
		call := context.WithoutCancel(ctx) // Closing the connection ends the calls, at less cost to each.
		if route.Key != "" {
			call = metadata.AppendToOutgoingContext(call, "authorization", "Bearer "+route.Key)
		}
		var answer []byte
		return func(request []byte) ([]byte, error) {
			err := conn.Invoke(call, route.Path, request, &answer)
			return answer, err
		}, err
	}
}

// encoded is the codec for messages that are protobuf already.
type encoded struct{}

func (encoded) Name() string { return "proto" }

func (encoded) Marshal(message any) ([]byte, error) { return message.([]byte), nil }

func (encoded) Unmarshal(data []byte, message any) error {
	*message.(*[]byte) = data
	return nil
}
