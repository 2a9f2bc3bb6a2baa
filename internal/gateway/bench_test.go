package gateway_test

import (
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"

	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
)

// bench is the binary with an agent behind it, and a client of each.
type bench struct {
	*testing.B
	replica         *gatewaytest.Gateway
	direct, through *a2aclient.Client
}

func onEachStore(b *testing.B, script func(*upstreamtest.Turn), run func(bench)) {
	for _, name := range []string{"embedded", "redis"} {
		b.Run(name, func(b *testing.B) {
			agent := startAgent(b, script)
			options := gatewaytest.Options{Upstreams: entry("a", agent, "")}
			if name == "redis" {
				options.Redis = storetest.StartRedis(b)
			}
			replica := gatewaytest.New(b, options).Launch()
			direct, err := a2aclient.NewFromEndpoints(b.Context(), []*a2a.AgentInterface{a2a.NewAgentInterface(agent.URL+"/agent", a2a.TransportProtocolJSONRPC)})
			if err != nil {
				b.Fatal(err)
			}
			run(bench{b, replica, direct, replica.Caller(nil).Client})
		})
	}
}

// compare reports the median time of a step both ways, taken in turn so that they share any other load.
func (b bench) compare(direct, through func() error) {
	var times [2][]time.Duration
	for b.Loop() {
		for i, step := range []func() error{direct, through} {
			began := time.Now()
			if err := step(); err != nil {
				b.Fatal(err)
			}
			times[i] = append(times[i], time.Since(began))
		}
	}
	median := func(all []time.Duration) float64 { slices.Sort(all); return all[len(all)/2].Seconds() * 1000 }
	b.ReportMetric(median(times[0]), "direct-p50-ms")
	b.ReportMetric(median(times[1])-median(times[0]), "added-p50-ms")
}

// open starts a stream, and returns what reads its next event.
func (b bench) open(client *a2aclient.Client, text string) (next func() (a2a.Event, error)) {
	pull, stop := iter.Pull2(client.SendStreamingMessage(b.Context(), gatewaytest.Message("a_ask", text)))
	b.Cleanup(stop)
	next = func() (a2a.Event, error) {
		event, err, more := pull()
		if !more {
			b.Fatal("the stream has ended")
		}
		return event, err
	}
	if _, err := next(); err != nil {
		b.Fatal(err)
	}
	return next
}

func BenchmarkSend(b *testing.B) {
	onEachStore(b, func(turn *upstreamtest.Turn) {
		turn.End(completed, "Done.")
	}, func(b bench) {
		send := func(client *a2aclient.Client) func() error {
			return func() error {
				res, err := client.SendMessage(b.Context(), gatewaytest.Message("a_ask", "Hello."))
				if task, _ := res.(*a2a.Task); err == nil && task.Status.State != completed {
					err = fmt.Errorf("the task is %s", task.Status.State)
				}
				return err
			}
		}
		b.compare(send(b.direct), send(b.through))
	})
}

// line is one event. It replaces the one before, or the SDK's agent would itself take quadratic time.
func line(turn *upstreamtest.Turn) a2a.Event {
	event := a2a.NewArtifactUpdateEvent(turn, "out", parts("One more line of the answer.\n")...)
	event.Append, event.LastChunk = false, true
	return event
}

func BenchmarkStreamedEvent(b *testing.B) {
	cues := map[string]chan struct{}{"direct": make(chan struct{}), "through": make(chan struct{})}
	onEachStore(b, func(turn *upstreamtest.Turn) {
		cue := cues[turn.Text]
		turn.Begin()
		for range cue {
			turn.Emit(line(turn))
		}
	}, func(b bench) {
		step := func(client *a2aclient.Client, name string) func() error {
			next := b.open(client, name)
			b.Cleanup(func() { close(cues[name]); cues[name] = make(chan struct{}) })
			return func() error {
				for cues[name] <- struct{}{}; ; {
					event, err := next()
					if _, isLine := event.(*a2a.TaskArtifactUpdateEvent); isLine || err != nil {
						return err
					}
				}
			}
		}
		b.compare(step(b.direct, "direct"), step(b.through, "through"))
	})
}

func BenchmarkLongTask(b *testing.B) {
	for _, count := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			onEachStore(b, func(turn *upstreamtest.Turn) {
				for range count {
					turn.Emit(line(turn))
				}
			}, func(b bench) {
				for b.Loop() {
					lines := 0
					for event, err := range b.through.SendStreamingMessage(b.Context(), gatewaytest.Message("a_ask", "Go on.")) {
						if _, isLine := event.(*a2a.TaskArtifactUpdateEvent); isLine && err == nil {
							lines++
						}
					}
					if lines != count {
						b.Fatalf("%d events came", lines)
					}
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*count), "µs/event")
			})
		})
	}
}

// BenchmarkOpenStreams reads the replica's resident memory from Linux, with 1,000 tasks streamed from upstream to caller.
func BenchmarkOpenStreams(b *testing.B) {
	onEachStore(b, func(turn *upstreamtest.Turn) {
		turn.Wait(nil)
	}, func(b bench) {
		for range 1000 {
			if _, err := b.open(b.through, "Wait.")(); err != nil {
				b.Fatal(err)
			}
		}
		var kib float64
		for b.Loop() {
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.replica.Process.Pid))
			_, rest, _ := strings.Cut(string(status), "VmRSS:")
			if _, unread := fmt.Sscan(rest, &kib); unread != nil {
				b.Fatal(err, unread)
			}
		}
		b.ReportMetric(kib/1024, "resident-MiB")
	})
}
