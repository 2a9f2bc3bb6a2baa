package budgets

import (
	"time"

	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/store"
)

const (
	// slotsPerWindow is more than ten so that every charge counts for 3.75% longer than its window at least. That
	// covers the time between pricing a request and committing it. A whole number of seconds divides by it exactly.
	slotsPerWindow = 16

	minLag = 5 * time.Second
	maxLag = 10 * time.Minute

	day  = 24 * time.Hour
	week = 7 * day
)

// lag is how far behind the others a request may be, through a slow commit or its replica's clock, and still see every
// charge that shares a window with it. A slot is kept that long past its end, so a short window has a short lag.
func lag(window time.Duration) time.Duration {
	if window == 0 {
		return maxLag
	}
	return min(max(window, minLag), maxLag)
}

// slots are some slots of one counter, whose ends are evenly spaced.
type slots struct {
	First time.Time `json:"first"`
	// Step is in nanoseconds.
	Step  int64 `json:"step"`
	Count int   `json:"count"`
}

func (s slots) end(i int) time.Time {
	// The whole distance may be too long for one Duration.
	half := i / 2
	return s.First.Add(time.Duration(int64(half) * s.Step)).Add(time.Duration(int64(i-half) * s.Step))
}

// names returns their names, given that of any slot of the same counter.
func (s slots) names(slot string) []string {
	names := make([]string, s.Count)
	for i := range names {
		names[i] = ending(slot, s.end(i))
	}
	return names
}

// ending returns the name of the slot with this end, given that of any slot of the same counter.
func ending(slot string, end time.Time) string {
	_, counter := store.Unstamp(slot)
	return store.Stamp(end) + counter
}

// slotsAt returns the end of the slot that a charge made now goes to, and the slots that count against that charge.
// Those are the zero value if its own slot is the only one.
func slotsAt(b *policy.Budget, now time.Time) (time.Time, slots) {
	if b.Window == 0 {
		return calendarSlotsAt(b, now)
	}
	step := b.Window / slotsPerWindow
	endFor := func(t time.Time) time.Time { return t.Add(b.Window).Add(b.Window / 10).Truncate(step).UTC() }
	// Later slots count too, as requests that were priced after this one may commit before it.
	last := endFor(now.Add(min(b.Window, lag(b.Window))))
	first := now.Truncate(step).Add(step).UTC()
	count := (last.UnixMicro()-first.UnixMicro())/step.Microseconds() + 1
	return endFor(now), slots{First: first, Step: int64(step), Count: int(count)}
}

func calendarSlotsAt(b *policy.Budget, now time.Time) (time.Time, slots) {
	end, endInUTC := periodEnd(b.Resets, now.In(b.Timezone)), periodEnd(b.Resets, now.UTC())
	if end.Equal(endInUTC) {
		return end, slots{}
	}
	// What was charged before the rule had its time zone counts until its own period ends.
	first := end
	if endInUTC.Before(end) {
		first = endInUTC
	}
	return end, slots{First: first, Step: int64(end.Sub(endInUTC).Abs()), Count: 2}
}

// periodEnd returns the first moment after t at which the clocks of t's zone show a date in a later period. Daylight
// saving can skip midnight or repeat it, and time.Date does not say which moment it returns then.
func periodEnd(period policy.Period, t time.Time) time.Time {
	year, month, date := t.Date()
	switch period {
	case policy.Day:
		date++
	case policy.Week:
		date += 7 - int(t.Weekday()+6)%7
	case policy.Month:
		month, date = month+1, 1
	}
	midnight := time.Date(year, month, date, 0, 0, 0, 0, time.UTC)
	for {
		_, offset := t.Zone()
		end := midnight.Add(-time.Duration(offset) * time.Second)
		if !end.After(t) {
			return t.UTC() // The clocks have jumped past midnight.
		}
		_, change := t.ZoneBounds()
		if !change.After(t) || end.Before(change) {
			return end
		}
		t = change
	}
}

// periodName is the part of a slot's name that tells how long its charges count. A day and a week have the names of
// the windows of their lengths, because stores hold fixed windows, aligned to UTC, under those names.
func periodName(b *policy.Budget) string {
	switch b.Resets {
	case policy.Day:
		return day.String()
	case policy.Week:
		return week.String()
	case policy.Month:
		return string(policy.Month)
	default:
		return b.Window.String()
	}
}

// listedUntil returns the time under which a charge to the slot with this end puts its counter in usageIndex. The slots
// of a rolling window share these times, so that a counter is there three times at most.
func listedUntil(b *policy.Budget, end time.Time) time.Time {
	if b.Window == 0 {
		return end
	}
	return end.Add(-1).Truncate(b.Window).Add(b.Window)
}
