package mcpclient

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
)

func TestFewerLargeMessagesWaitForASlowCaller(t *testing.T) {
	for size, want := range map[int]int{100: maxWaiting, 1 << 20: 5, 16 << 20: 1} {
		x := &Exchange{messages: make(chan *mcpwire.Message, maxWaiting)}
		message := &mcpwire.Message{Method: mcpwire.Log, Params: make(jsontext.Value, size)}
		for range 2 * maxWaiting {
			x.deliver(message)
		}
		if got := len(x.messages); got != want {
			t.Errorf("%d messages of %d bytes are waiting, want %d", got, size, want)
		}
	}
}

func TestACallersIDIsKeptOnlyIfItIsShortAndAnyServerCanRepeatIt(t *testing.T) {
	for id, want := range map[string]bool{
		`0`: true, `9007199254740991`: true, `"a-1"`: true, `9007199254740993`: false, `1.0`: false, `"` + strings.Repeat("a", 200) + `"`: false,
	} {
		server := New(Config{})
		x := &Exchange{}
		server.sessionless(mcpwire.Stateless).register(x, &Client{}, jsontext.Value(id))
		if kept := string(x.id) == id; kept != want {
			t.Errorf("%s was sent as %s", id, x.id)
		}
		server.Close()
	}
}
