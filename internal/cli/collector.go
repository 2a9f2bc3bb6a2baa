package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
)

const (
	minHeadroom = 24 << 20
	// steadyFactor is the headroom for each byte that every collection must scan, most of which is the policy.
	steadyFactor = 3
)

// paceCollector sets the room between collections by what one costs, which is the heap that it must scan. Under Go's
// default a server with a small heap collects hundreds of times a second, and one with many streams leaves as much room
// again as their buffers take. What is in use only for a while, as for a large request, earns no more than the default.
// On the gRPC port, Go's default collects 2.5 times as often, and a decision takes about 10% more CPU time.
// GOGC turns this off, and GOMEMLIMIT still caps the heap.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	var recent [8]uint64
	var collections int
	var afterCollection func(struct{})
	afterCollection = func(struct{}) {
		metrics.Read(samples)
		live, stacks := samples[0].Value.Uint64(), samples[2].Value.Uint64()
		scanned := min(samples[1].Value.Uint64(), live)
		recent[collections%len(recent)] = scanned
		collections++
		generous := min(steadyFactor*slices.Min(recent[:]), 256<<20)
		// A mass of buffers, as for many streams, has taken that room already.
		buffers := max(live-scanned, minHeadroom) - minHeadroom
		headroom := max(scanned, minHeadroom, generous-min(buffers, generous))
		// The percentage is of the live heap and the stacks, and also scales the runtime's least heap of 4 MiB.
		debug.SetGCPercent(int(max(100*headroom/max(live+stacks, 4<<20), 10)))
		runtime.AddCleanup(new([32]byte), afterCollection, struct{}{})
	}
	afterCollection(struct{}{})
}
