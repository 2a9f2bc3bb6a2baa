package main

import "fmt"

// verdict sets a figure beside its target.
type verdict struct {
	Got  string `json:"got"`
	Want string `json:"want"`
	Met  bool   `json:"met"`
}

// target judges a result. It returns false if the run lacks a figure that it needs.
type target func(r result, all map[string]result) (verdict, bool)

func timesOPA(least float64) target {
	return func(r result, _ map[string]result) (verdict, bool) {
		return verdict{fmt.Sprintf("%.2fx OPA", r.TimesOPA), fmt.Sprintf("at least %gx", least), r.TimesOPA >= least}, r.TimesOPA > 0
	}
}

func halfOfOPAsTail(r result, all map[string]result) (verdict, bool) {
	theirs := all[opaSingle].P99
	return verdict{fmt.Sprintf("p99 %.2f of OPA's", r.P99/theirs), "at most 0.5", r.P99 <= theirs/2}, r.P99 > 0 && theirs > 0
}

// within asks for no more than so much more CPU than another row.
func within(percent float64, other string) target {
	return func(r result, all map[string]result) (verdict, bool) {
		more := 100 * (r.CPU/all[other].CPU - 1)
		return verdict{fmt.Sprintf("CPU %+.0f%% on %s", more, other), fmt.Sprintf("at most +%g%%", percent), more <= percent},
			r.CPU > 0 && all[other].CPU > 0
	}
}

func timesBaseline(most float64) target {
	return func(r result, all map[string]result) (verdict, bool) {
		times := r.CPU / all[baseline].CPU
		return verdict{fmt.Sprintf("CPU %.2fx the reverse proxy's", times), fmt.Sprintf("at most %gx", most), times <= most},
			r.CPU > 0 && all[baseline].CPU > 0
	}
}

func timesItsSize(most float64) target {
	return func(r result, _ map[string]result) (verdict, bool) {
		times := r.ExtraMiB * (1 << 20) / largeSize
		return verdict{fmt.Sprintf("%.1f MiB more, %.1fx its size", r.ExtraMiB, times), fmt.Sprintf("at most %gx", most), times <= most}, true
	}
}

func residentUnder(mib float64) target {
	return func(r result, _ map[string]result) (verdict, bool) {
		return verdict{fmt.Sprintf("%.0f MiB resident", r.PeakMiB), fmt.Sprintf("under %g MiB", mib), r.PeakMiB < mib}, true
	}
}

func loadsUnder(seconds float64) target {
	return func(r result, _ map[string]result) (verdict, bool) {
		return verdict{fmt.Sprintf("listening in %.2f s", r.LoadSeconds), fmt.Sprintf("under %g s", seconds), r.LoadSeconds < seconds}, true
	}
}

func perSecond(least float64) target {
	return func(r result, _ map[string]result) (verdict, bool) {
		return verdict{fmt.Sprintf("%.0f a second", r.PerSecond), fmt.Sprintf("at least %g", least), r.PerSecond >= least}, true
	}
}

func noFailures(r result, _ map[string]result) (verdict, bool) {
	got := fmt.Sprintf("%d of %d calls failed in %d reloads", r.Reload.Failed, r.Reload.Calls, r.Reload.Reloads)
	return verdict{got, "none", r.Reload.Failed == 0}, true
}
