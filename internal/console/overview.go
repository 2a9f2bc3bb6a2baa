package console

import (
	"cmp"
	"maps"
	"slices"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit"
)

// outcomes counts decisions.
type outcomes struct{ Granted, Denied, Waiting uint64 }

func (o *outcomes) add(t audit.Tally) {
	switch t.Outcome {
	case pdpv1.Outcome_OUTCOME_GRANTED:
		o.Granted += t.Count
	case pdpv1.Outcome_OUTCOME_APPROVAL_REQUIRED:
		o.Waiting += t.Count
	default:
		o.Denied += t.Count
	}
}

// Total is the sum of the three outcomes.
func (o outcomes) Total() uint64 { return o.Granted + o.Denied + o.Waiting }

// overview is the decisions of a period, counted.
type overview struct {
	outcomes
	Start, End time.Time
	Bars       []bar
	// Peak is the total of the tallest bar.
	Peak     uint64
	Refusals []refusal
}

// bar is one column of the chart, which is 100 units high and 10 wide for each.
type bar struct {
	outcomes
	From   time.Time
	X      int
	Pieces []piece
}

type piece struct {
	Tone      string
	Y, Height float32
}

type refusal struct {
	cause
	Count uint64
	// Share is a percentage of the commonest one's count.
	Share uint64
}

type cause struct {
	Reason pdpv1.ReasonCode
	Rule   string
}

const topRefusals = 5

// overview counts by a search's period and agent. The tallies know nothing of its other filters.
func (c *Console) overview(v *visit, s search) (*overview, error) {
	o := &overview{Start: s.period.start(s.end), End: s.end, Bars: make([]bar, s.period.bars)}
	causes, agent := map[cause]uint64{}, s.query.GetActor()
	err := c.config.Admin.AuditTallies(v.ctx, v.caller, o.Start, func(t audit.Tally) {
		if agent != "" && t.Actor != agent || !t.Minute.Before(s.end) && s.query.GetUntil() != nil {
			return
		}
		o.add(t)
		o.Bars[min(int(t.Minute.Sub(o.Start)/s.period.bar), len(o.Bars)-1)].add(t) // Another replica's clock may be ahead.
		if t.Outcome == pdpv1.Outcome_OUTCOME_DENIED {
			causes[cause{t.Reason, t.Rule}] += t.Count
		}
	})
	if err != nil {
		return nil, err
	}
	o.draw(s.period.bar)
	ranked := slices.SortedFunc(maps.Keys(causes), func(a, b cause) int {
		return cmp.Or(cmp.Compare(causes[b], causes[a]), cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Rule, b.Rule))
	})
	for _, top := range ranked[:min(len(ranked), topRefusals)] {
		o.Refusals = append(o.Refusals, refusal{top, causes[top], 100 * causes[top] / causes[ranked[0]]})
	}
	return o, nil
}

func (o *overview) draw(each time.Duration) {
	for _, b := range o.Bars {
		o.Peak = max(o.Peak, b.Total())
	}
	for i := range o.Bars {
		b, top := &o.Bars[i], float32(100)
		b.From, b.X = o.Start.Add(time.Duration(i)*each), 10*i+1
		for j, count := range []uint64{b.Denied, b.Waiting, b.Granted} {
			if count > 0 {
				// One denial among thousands of grants must still show.
				height := max(98*float32(count)/float32(o.Peak), 1)
				top -= height
				b.Pieces = append(b.Pieces, piece{[]string{"bad", "wait", "good"}[j], top, height})
			}
		}
	}
}

// Width is the width of the chart.
func (o *overview) Width() int { return 10 * len(o.Bars) }
