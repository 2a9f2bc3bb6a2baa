package sdktest

import (
	"strings"
	"testing"
)

func TestInspectRedactsASecretAndSaysWhere(t *testing.T) {
	const tail = "Zq8Lm2Xv7Rt4Kp9Wc3Hn6Bd1Yf5Gs0JaUe4T"
	client := connect(t, ownServer(t), agentKey)
	got := must(client.Inspect(t.Context(), struct{ Notes []string }{[]string{"hello", "ghp" + "_" + tail}}, ""))
	if text := got.GetValue().String(); got.GetBlocked() || strings.Contains(text, tail) || !strings.Contains(text, "hello") ||
		len(got.GetFindings()) != 1 || got.GetFindings()[0].GetPlace() != "$.Notes[1]" {
		t.Errorf("got %v", got)
	}
	if _, err := client.Inspect(t.Context(), "hello", "unknown"); err == nil {
		t.Error("an unknown pipeline passed a text")
	}
}
