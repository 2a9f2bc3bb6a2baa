package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
)

// peakMiB is the most memory that the replica's process has had resident.
func peakMiB(tb testing.TB, replica *apptest.Replica) float64 {
	status := apptest.File(tb, fmt.Sprintf("/proc/%d/status", replica.Process.Pid))
	kib, err := strconv.ParseFloat(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(status)[1], 64)
	check(tb, err)
	return kib / 1024
}

// nest encodes content as a field of a field of ..., outermost first.
func nest(content string, numbers ...protowire.Number) string {
	for i := len(numbers) - 1; i >= 0; i-- {
		content = string(protowire.AppendString(protowire.AppendTag(nil, numbers[i], protowire.BytesType), content))
	}
	return content
}

// heavy is a request of nearly 4 MiB whose context holds a list of tiny objects.
type heavy struct{ name, contentType, body string }

func heavyBodies() []heavy {
	fill := func(item string) string { return strings.Repeat(item, (maxBody-200)/len(item)) }
	asJSON := func(name, item string) heavy {
		return heavy{"json/" + name, "application/json", withMember(`"context": {"v": [` + fill(item+",") + `{}]}`)}
	}
	// In a Struct, field 1 is an entry, of a key (1) and a Value (2). In a Value, 5 is a Struct and 6 a list.
	asProto := func(name, object string) heavy {
		entry := nest("v", 1) + nest(fill(nest(object, 1, 5)), 2, 6)
		return heavy{"proto/" + name, "application/proto", nest("ana", 1, 1) + nest("doc.list", 5) + nest(entry, 8, 1)}
	}
	return []heavy{
		asJSON("one_member", `{"a":1}`), asProto("one_member", nest(nest("a", 1)+nest("\x20\x01", 2), 1)),
		asJSON("empty", `{}`), asProto("empty", ""),
		asJSON("nested", strings.Repeat(`{"":`, 60)+"0"+strings.Repeat("}", 60)),
	}
}

// peak returns the peak memory of a new replica that is sent the body by several callers at once.
func (h heavy) peak(tb testing.TB, callers int) float64 {
	replica := apptest.New(tb, apptest.Options{Policy: open}).Launch()
	client := replica.Client(apptest.Agent, apptest.JSON)
	var calls sync.WaitGroup
	for range callers {
		calls.Go(func() {
			res, err := client.HTTP.Post(replica.URL+decidePath, h.contentType, strings.NewReader(h.body))
			if err != nil {
				tb.Error(err)
				return
			}
			defer res.Body.Close()
			if text, _ := io.ReadAll(res.Body); res.StatusCode != http.StatusOK {
				tb.Errorf("%s: %s", res.Status, text)
			}
		})
	}
	calls.Wait()
	return peakMiB(tb, replica)
}

func BenchmarkPeakMemory(b *testing.B) {
	for _, h := range heavyBodies() {
		for _, callers := range []int{1, 16} {
			b.Run(fmt.Sprintf("%s/%d", h.name, callers), func(b *testing.B) {
				peak := 0.0
				for b.Loop() {
					peak = max(peak, h.peak(b, callers))
				}
				b.ReportMetric(peak, "peak-MiB")
			})
		}
	}
}

func TestMemoryDoesNotGrowWithTheCallers(t *testing.T) {
	for _, h := range heavyBodies()[:2] {
		if peak := h.peak(t, 8); peak > 500 {
			t.Errorf("%s: the peak was %.0f MiB", h.name, peak)
		}
	}
}

// bomb returns a gibibyte of spaces in about a mebibyte of gzip.
func bomb(t *testing.T) string {
	var member bytes.Buffer
	w := gzip.NewWriter(&member)
	_, err := w.Write(bytes.Repeat([]byte{' '}, 8<<20))
	check(t, err)
	check(t, w.Close())
	return strings.Repeat(member.String(), 128)
}

func TestAGzipBombIsNotExpanded(t *testing.T) {
	replica := apptest.New(t, apptest.Options{Policy: open}).Launch()
	client, body := replica.Client(apptest.Agent, apptest.JSON), bomb(t)
	for _, contentType := range []string{"application/json", "application/proto"} {
		wantResponse(t, client.Post(decidePath, body, "Content-Type", contentType, "Content-Encoding", "gzip"), http.StatusTooManyRequests, "4 MiB")
	}
	wantResponse(t, client.Post(evaluationPath, body, "Content-Encoding", "gzip"), http.StatusBadRequest, "uncompressed")
	if peak := peakMiB(t, replica); peak > 150 {
		t.Errorf("the peak was %.0f MiB", peak)
	}
}
