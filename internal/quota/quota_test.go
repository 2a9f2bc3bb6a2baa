package quota_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/agentpdp/agentpdp/internal/quota"
)

func TestACallerAtItsLimitLeavesRoomForOthers(t *testing.T) {
	q := quota.New(2)
	first, _ := q.Take(2, "greedy")
	if _, ok := q.Take(1, "greedy"); ok {
		t.Error("a caller passed its limit")
	}
	admit := func(prefix string) (admitted int) {
		for i := range 100 {
			if _, ok := q.Take(1, fmt.Sprint(prefix, i)); ok {
				admitted++
			}
		}
		return admitted
	}
	if admitted := admit("other"); admitted != 6 {
		t.Errorf("%d others were admitted, want the 6 that the total has room for", admitted)
	}
	first.Release()
	first.Release()
	if admitted := admit("later"); admitted != 2 {
		t.Errorf("a share of 2, released twice, made room for %d", admitted)
	}
}

func listen(t *testing.T, connections int, stall time.Duration) (accepted <-chan net.Conn, dial func() net.Conn) {
	inner, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	l, conns := quota.Listener(inner, connections, stall), make(chan net.Conn, 8)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			conns <- c
		}
	}()
	return conns, func() net.Conn {
		c, err := net.Dial("tcp", l.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = c.Close() })
		return c
	}
}

func TestAConnectionPastTheLimitIsClosedUntilAnotherEnds(t *testing.T) {
	accepted, dial := listen(t, 1, time.Minute)
	dial()
	first := <-accepted
	if _, err := dial().Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("reading the second connection: %v", err)
	}
	_ = first.Close()
	third := dial()
	if got := <-accepted; got.RemoteAddr().String() != third.LocalAddr().String() {
		t.Errorf("accepted %v, want %v", got.RemoteAddr(), third.LocalAddr())
	}
}

func TestAPeerThatStopsReadingIsGivenUp(t *testing.T) {
	accepted, dial := listen(t, 1, 50*time.Millisecond)
	dial()
	server := <-accepted
	defer server.Close()
	if _, err := server.Write(make([]byte, 64<<20)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
