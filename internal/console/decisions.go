package console

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/audit/report"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
)

const (
	trailSize = 50
	// searchTime is how long a search runs before its page is shown.
	searchTime = 100 * time.Millisecond
)

// period is a stretch of time that can be searched, and how it is charted.
type period struct {
	Value, Name string
	bar         time.Duration
	bars        int
	// endless says that the search has no start, though the chart has.
	endless bool
}

// periods starts with the default.
var periods = []period{
	{"", "24 hours", time.Hour / 2, 48, false},
	{"1h", "1 hour", time.Minute, 60, false},
	{"7d", "7 days", 3 * time.Hour, 56, false},
	{"30d", "30 days", 12 * time.Hour, 60, false},
	{"all", "All time", 12 * time.Hour, 60, true},
}

// search is the filters in an address.
type search struct {
	query  *pdpv1.QueryAuditRequest
	period period
	end    time.Time
}

func (c *Console) readSearch(q url.Values) (s search, err error) {
	s.query = &pdpv1.QueryAuditRequest{
		Subject: q.Get("subject"), Actor: q.Get("agent"), Permission: q.Get("permission"), PageSize: trailSize, PageToken: q.Get("page"),
	}
	if s.query.Outcome, err = enum[pdpv1.Outcome](pdpv1.Outcome_value, "OUTCOME_", "outcome", q.Get("outcome")); err != nil {
		return s, err
	}
	if kind := cmp.Or(q.Get("kind"), "decision"); kind != "all" {
		if s.query.Kind, err = enum[pdpv1.AuditKind](pdpv1.AuditKind_value, "AUDIT_KIND_", "kind", kind); err != nil {
			return s, err
		}
	}
	i := slices.IndexFunc(periods, func(p period) bool { return p.Value == q.Get("period") })
	if i < 0 {
		return s, fault.InvalidArgument.Errorf("the address has an unknown period; choose one on the page")
	}
	s.period, s.end = periods[i], c.config.Now().UTC()
	if until := q.Get("until"); until != "" {
		if s.end, err = time.Parse("2006-01-02T15:04", until); err != nil {
			return s, fault.InvalidArgument.Errorf("write the period's end in UTC, as 2030-01-31T17:00")
		}
		s.query.Until = timestamppb.New(s.end)
	}
	if !s.period.endless {
		s.query.Since = timestamppb.New(s.period.start(s.end))
	}
	return s, nil
}

// start returns when the first bar begins, if the last one has end in it.
func (p period) start(end time.Time) time.Time {
	return end.Truncate(p.bar).Add(-time.Duration(p.bars-1) * p.bar)
}

func (c *Console) decisions(v *visit) error {
	if err := v.caller.Require(identity.Audit); err != nil {
		return err
	}
	if id := strings.TrimSpace(v.query.Get("id")); id != "" {
		return c.redirect(v, "/decisions/"+url.PathEscape(id))
	}
	s, err := c.readSearch(v.query)
	if err != nil {
		return err
	}
	found, err := c.config.Admin.QueryAudit(audit.WithSearchTime(v.ctx, searchTime), v.caller, s.query)
	if err != nil {
		return err
	}
	overview, err := c.overview(v, s)
	if err != nil {
		return err
	}
	p := page{Template: "decisions", Title: "Decisions", Section: "decisions", Data: map[string]any{
		"Records": found.GetRecords(), "Next": found.GetNextPageToken(), "Overview": overview, "Periods": periods,
		"Unfinished": found.GetNextPageToken() != "" && len(found.GetRecords()) < trailSize,
		// If every earlier page was empty, the address repeats the page's token as "first".
		"First": v.query.Get("page") == "" || v.query.Get("page") == v.query.Get("first"),
	}}
	if v.query.Get("follow") != "" {
		p.Live = "/live/trail?" + v.query.Encode()
	}
	return c.show(v, p)
}

func (c *Console) story(v *visit) error {
	story, err := report.Gather(v.ctx, func(ctx context.Context, q *pdpv1.QueryAuditRequest) (*pdpv1.QueryAuditResponse, error) {
		return c.config.Admin.QueryAudit(ctx, v.caller, q)
	}, v.r.PathValue("id"))
	if err != nil {
		return err
	}
	return c.show(v, page{Template: "story", Title: "Decision", Section: "decisions", Data: story})
}

// export sends every record that a search finds, oldest first.
func (c *Console) export(v *visit) error {
	s, err := c.readSearch(v.query)
	if err != nil {
		return err
	}
	name, mediaType, newWriter := "audit.csv", "text/csv; charset=utf-8", report.NewCSV
	if v.query.Get("format") == "jsonl" {
		name, mediaType, newWriter = "audit.jsonl", "application/jsonl", report.NewJSONLines
	}
	var out report.Writer
	start := func() {
		if out == nil {
			v.w.Header().Set("Content-Type", mediaType)
			v.w.Header().Set("Content-Disposition", `attachment; filename="`+name+`"`)
			out = newWriter(v.w)
		}
	}
	err = c.config.Admin.StreamAudit(v.ctx, v.caller, &pdpv1.StreamAuditRequest{Query: s.query}, func(res *pdpv1.StreamAuditResponse) error {
		start()
		for _, record := range res.GetRecords() {
			if err := out.Write(record); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil && out == nil {
		return err
	}
	start()
	if err != nil || out.Flush() != nil {
		panic(http.ErrAbortHandler) // Aborting keeps the browser from saving a partial file as complete.
	}
	return nil
}

func (c *Console) verifyPage(v *visit) error {
	if err := v.caller.Require(identity.Audit); err != nil {
		return err
	}
	return c.show(v, page{Template: "verify", Title: "Verify the trail", Section: "decisions"})
}

func (c *Console) verify(v *visit) error {
	found, err := c.config.Admin.VerifyAudit(v.ctx, v.caller)
	if err != nil {
		return err
	}
	return c.show(v, page{Template: "verify", Title: "Verify the trail", Section: "decisions", Data: found})
}
