package main

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"strings"
	"text/tabwriter"
)

// result is a row's figures. One that is zero was not measured. An approval's three calls count as one decision.
type result struct {
	Name string `json:"name"`
	// CPU is the median of CPURuns: the server's microseconds for each decision.
	CPU       float64   `json:"cpu_us,omitempty"`
	CPURuns   []float64 `json:"cpu_us_runs,omitempty"`
	TimesOPA  float64   `json:"times_opa,omitempty"`
	PerSecond float64   `json:"per_second,omitempty"`
	// Busy is the share of its core that the server used. Well under 1, PerSecond is bound by something else.
	Busy    float64 `json:"busy,omitempty"`
	P50     float64 `json:"p50_us,omitempty"`
	P99     float64 `json:"p99_us,omitempty"`
	PeakMiB float64 `json:"peak_mib"`
	// ExtraMiB is how far one large call raised the memory of a new process.
	ExtraMiB    float64       `json:"extra_mib,omitempty"`
	LoadSeconds float64       `json:"load_seconds,omitempty"`
	Reload      *reloadResult `json:"reload,omitempty"`
	Targets     []verdict     `json:"targets,omitempty"`

	row row
}

type reloadResult struct {
	Reloads int `json:"reloads"`
	Calls   int `json:"calls"`
	Failed  int `json:"failed"`
}

type report struct {
	Versions map[string]string `json:"versions"`
	Options  options           `json:"options"`
	Rows     []result          `json:"rows"`
}

// newReport compares the results with each other and with their targets.
func newReport(o options, results []result) report {
	all := map[string]result{}
	for _, r := range results {
		all[r.Name] = r
	}
	for i := range results {
		r := &results[i]
		if r.CPU > 0 {
			r.TimesOPA = all[r.row.rival].CPU / r.CPU
		}
		for _, judge := range r.row.targets {
			if v, ok := judge(*r, all); ok {
				r.Targets = append(r.Targets, v)
			}
		}
	}
	return report{map[string]string{"go": runtime.Version(), "opa": opaVersion, "cerbos": cerbosVersion}, o, results}
}

func (rep report) print(w io.Writer) error {
	figure := func(format string, value float64) string {
		if value == 0 {
			return "-"
		}
		return fmt.Sprintf(format, value)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "row\tCPU µs\tvs OPA\tper second\tbusy\tp50 µs\tp99 µs\tpeak MiB\ttargets")
	for _, r := range rep.Rows {
		var targets []string
		for _, v := range r.Targets {
			word := "MISSED"
			if v.Met {
				word = "met"
			}
			targets = append(targets, fmt.Sprintf("%s: %s (%s)", word, v.Got, v.Want))
		}
		fmt.Fprintln(table, strings.Join([]string{
			r.Name, figure("%.1f", r.CPU), figure("%.2fx", r.TimesOPA), figure("%.0f", r.PerSecond), figure("%.0f%%", 100*r.Busy),
			figure("%.0f", r.P50), figure("%.0f", r.P99), figure("%.0f", r.PeakMiB), strings.Join(targets, "; "),
		}, "\t"))
	}
	o := rep.Options
	fmt.Fprintf(table, "\nFigures are for a decision (batches hold %d), a tool call, or a round of ask, approve and redeem. Redis's CPU is left out.\n", batchSize)
	fmt.Fprintf(table, "Median of %d x %v, seed %d, %d kinds. GOGC is %s for pdp, and %s for OPA %s, Cerbos %s and the reverse proxy.\n",
		o.Repeats, o.Duration, o.Seed, o.Kinds, cmp.Or(o.GOGC, "unset"), cmp.Or(o.GOGC, peerGOGC), opaVersion, cerbosVersion)
	if o.Rate > 0 {
		fmt.Fprintf(table, "p50 and p99 are at %.0f calls a second, from when each call was due.\n", o.Rate)
	}
	return table.Flush()
}
