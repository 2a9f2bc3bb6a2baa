package mcpfront

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
	"github.com/agentpdp/agentpdp/internal/quota"
)

const (
	// keepAliveEvery is well within the minute after which proxies commonly drop a silent response.
	keepAliveEvery = 15 * time.Second
	// writeTimeout is how long a client that has stopped reading holds up its call.
	writeTimeout = time.Minute
)

// reply is the HTTP response to one request. It is plain JSON unless something has to be sent before the answer, and
// then it is an event stream.
type reply struct {
	w                    http.ResponseWriter
	mayStream, streaming bool
	// beforeEnd, unless nil, is called before the answer is sent.
	beforeEnd func()
	// place, unless nil, is the request's place in the queue of large requests. Its turn is ended before each write.
	place *quota.Place
}

func acceptsEvents(header http.Header) bool {
	accept := strings.Join(header.Values("Accept"), ",")
	return strings.Contains(accept, "text/event-stream") || strings.Contains(accept, "*/*")
}

// send sends a message ahead of the answer, and reports whether the client could be given it.
func (r *reply) send(message *mcpwire.Message) bool {
	return r.stream([]byte("event: message\ndata: "), message.Line(), []byte("\n"))
}

// keepAlive sends a comment, which also starts the stream.
func (r *reply) keepAlive() bool { return r.stream([]byte(":\n\n")) }

// keepAliveMeanwhile sends keep-alives until stop is called. Nothing else may use the reply before that.
func (r *reply) keepAliveMeanwhile() (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-time.After(keepAliveEvery):
				r.keepAlive()
			case <-stopping:
				return
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}

func (r *reply) stream(parts ...[]byte) bool {
	if !r.mayStream {
		return false
	}
	if !r.streaming {
		r.streaming = true
		r.w.Header().Set("Content-Type", "text/event-stream")
		r.w.Header().Set("X-Accel-Buffering", "no")
	}
	return r.write(parts...)
}

func (r *reply) write(parts ...[]byte) bool {
	if r.place != nil {
		r.place.EndTurn()
	}
	control := http.NewResponseController(r.w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout)) // Both of the server's protocols support deadlines.
	for _, part := range parts {
		_, _ = r.w.Write(part) // Flush reports a failure too.
	}
	err := control.Flush()
	_ = control.SetWriteDeadline(time.Time{})
	return err == nil
}

// end sends the answer. The status is used only if nothing has been sent yet.
func (r *reply) end(status int, answer *mcpwire.Message) {
	if r.beforeEnd != nil {
		r.beforeEnd()
	}
	if r.streaming {
		r.send(answer)
		return
	}
	line := answer.Line()
	r.w.Header()["Content-Type"], r.w.Header()["Content-Length"] = []string{"application/json"}, []string{strconv.Itoa(len(line))}
	r.w.WriteHeader(status)
	r.write(line)
}
