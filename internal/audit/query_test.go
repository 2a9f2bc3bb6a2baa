package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit/chain"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testseed"
)

// history is two replicas' decisions, a second apart, in the chain's order. Each has its place as its Count.
type history struct {
	trails  [2]*Trail
	start   time.Time
	records []*pdpv1.AuditRecord
	random  *rand.Rand
}

func newHistory(t *testing.T, a, b store.Store) *history {
	archive := t.TempDir()
	return &history{
		trails: [2]*Trail{openTrail(t, a, archive), openTrail(t, b, archive)}, start: time.Now().Add(time.Hour), random: rand.New(rand.NewPCG(testseed.Get(t), 2)),
	}
}

func (h *history) at(place int) time.Time { return h.start.Add(time.Duration(place) * time.Second) }

func (h *history) grow(t *testing.T, blocks int) {
	for i := range blocks {
		batch := h.trails[i%2].Begin()
		for range 1 + h.random.IntN(600) {
			pick := func(prefix string, n int) string { return fmt.Sprint(prefix, h.random.IntN(n)) }
			r := &pdpv1.AuditRecord{
				Kind: pdpv1.AuditKind_AUDIT_KIND_DECISION, Time: timestamppb.New(h.at(len(h.records))), Count: uint64(len(h.records)),
				DecisionId: fmt.Sprint("d", len(h.records)), Subject: &pdpv1.Subject{Id: pick("s", 400), Tenant: pick("t", 3)},
				Actor: &pdpv1.Actor{Id: pick("a", 50)}, Delegation: &pdpv1.Delegation{Chain: []*pdpv1.Hop{{Actor: &pdpv1.Actor{Id: pick("a", 50)}}}},
				Outcome: pdpv1.Outcome(1 + h.random.IntN(3)), DryRun: h.random.IntN(10) == 0,
			}
			h.records = append(h.records, r)
			batch.Add(r)
		}
		check(t, batch.Write())
		check(t, h.trails[i%2].Flush(t.Context()))
	}
}

func (h *history) archive(t *testing.T, before int) {
	res, err := h.trails[0].Archive(t.Context(), h.at(before), "test")
	if err != nil || res.GetBlocks() == 0 {
		t.Fatalf("archived %v, %v", res, err)
	}
}

func places(records []*pdpv1.AuditRecord, keep func(*pdpv1.AuditRecord) bool) (kept []uint64) {
	for _, r := range records {
		if keep == nil || keep(r) {
			kept = append(kept, r.GetCount())
		}
	}
	return kept
}

// paged returns a query's records, oldest first, and calls between after the first page.
func paged(t *testing.T, trail *Trail, q *pdpv1.QueryAuditRequest, tenants []string, between func()) (all []uint64) {
	for q = proto.CloneOf(q); ; between = func() {} {
		res, err := trail.Query(t.Context(), q, tenants)
		check(t, err)
		if all, q.PageToken = append(all, places(res.GetRecords(), nil)...), res.GetNextPageToken(); q.GetPageToken() == "" {
			slices.Reverse(all)
			return all
		}
		between()
	}
}

// resumed returns a stream's records from a cursor on, breaking off after each message that has any.
func resumed(t *testing.T, trail *Trail, req *pdpv1.StreamAuditRequest, tenants []string) (all []uint64) {
	for err := context.Canceled; err != nil; {
		err = trail.Stream(t.Context(), req, tenants, func(res *pdpv1.StreamAuditResponse) error {
			if all, req.Cursor = append(all, places(res.GetRecords(), nil)...), res.GetCursor(); len(res.GetRecords()) > 0 {
				return context.Canceled
			}
			return nil
		})
		if !errors.Is(err, context.Canceled) {
			check(t, err)
		}
	}
	return all
}

func TestQueriesAndStreamsGiveEachMatchOnceAcrossSpansAndArchives(t *testing.T) {
	storetest.Each(t, func(t *testing.T, a, b store.Store) {
		h := newHistory(t, a, b)
		h.grow(t, 40)
		h.archive(t, 3000)
		h.archive(t, 7000)
		h.grow(t, 3)
		type record = *pdpv1.AuditRecord
		const decision = pdpv1.AuditKind_AUDIT_KIND_DECISION
		for _, c := range []struct {
			query   *pdpv1.QueryAuditRequest
			tenants []string
			matches func(record) bool
		}{
			{&pdpv1.QueryAuditRequest{Kind: decision, PageSize: 997}, nil, nil},
			{&pdpv1.QueryAuditRequest{DecisionId: "d5"}, nil, func(r record) bool { return r.GetCount() == 5 }},
			{&pdpv1.QueryAuditRequest{Subject: "s7", PageSize: 1}, nil, func(r record) bool { return r.GetSubject().GetId() == "s7" }},
			{&pdpv1.QueryAuditRequest{Actor: "a3", Outcome: 2, PageSize: 17}, nil, func(r record) bool {
				return r.GetOutcome() == 2 && (r.GetActor().GetId() == "a3" || r.GetDelegation().GetChain()[0].GetActor().GetId() == "a3")
			}},
			{&pdpv1.QueryAuditRequest{Since: timestamppb.New(h.at(2000)), Until: timestamppb.New(h.at(8000)), PageSize: 500}, nil, func(r record) bool {
				return r.GetCount() >= 2000 && r.GetCount() < 8000
			}},
			{&pdpv1.QueryAuditRequest{PageSize: 1000}, []string{"t1"}, func(r record) bool { return r.GetSubject().GetTenant() == "t1" }},
			{&pdpv1.QueryAuditRequest{PageSize: 1000}, []string{"t0", "t2", ""}, func(r record) bool { return r.GetSubject().GetTenant() != "t1" }},
			{&pdpv1.QueryAuditRequest{Tenant: "t0"}, []string{"t1"}, func(record) bool { return false }},
		} {
			want := places(h.records, c.matches)
			if got := paged(t, h.trails[1], c.query, c.tenants, func() {}); !slices.Equal(got, want) {
				t.Errorf("%v in %q: the pages have %d records of %d", c.query, c.tenants, len(got), len(want))
			}
			if got := resumed(t, h.trails[1], &pdpv1.StreamAuditRequest{Query: c.query}, c.tenants); !slices.Equal(got, want) {
				t.Errorf("%v in %q: the stream has %d records of %d", c.query, c.tenants, len(got), len(want))
			}
		}

		// The span that a token and a cursor are in is closed and archived before they are used.
		query := &pdpv1.QueryAuditRequest{Kind: decision, PageSize: 300}
		stream, before := &pdpv1.StreamAuditRequest{Query: query}, places(h.records, nil)
		streamed := resumed(t, h.trails[1], stream, nil)
		if got := paged(t, h.trails[1], query, nil, func() { h.grow(t, 10); h.archive(t, len(h.records)) }); !slices.Equal(got, before) {
			t.Errorf("the pages have %d records of %d", len(got), len(before))
		}
		if got := append(streamed, resumed(t, h.trails[1], stream, nil)...); !slices.Equal(got, places(h.records, nil)) {
			t.Errorf("the stream has %d records of %d", len(got), len(h.records))
		}
	})
}

func TestPagesThatRunOutOfTimeMissAndRepeatNoRecord(t *testing.T) {
	s := storetest.Embedded(t)
	h := newHistory(t, s, s)
	h.grow(t, 40)
	h.archive(t, 3000)
	hurried := WithSearchTime(t.Context(), time.Nanosecond)
	type record = *pdpv1.AuditRecord
	for _, c := range []struct {
		query   *pdpv1.QueryAuditRequest
		matches func(record) bool
	}{
		{&pdpv1.QueryAuditRequest{Kind: pdpv1.AuditKind_AUDIT_KIND_DECISION, PageSize: 997}, nil},
		{&pdpv1.QueryAuditRequest{Subject: "s7", PageSize: 4}, func(r record) bool { return r.GetSubject().GetId() == "s7" }},
		{&pdpv1.QueryAuditRequest{DecisionId: "d5", PageSize: 50}, func(r record) bool { return r.GetCount() == 5 }},
	} {
		var got []uint64
		short := 0
		for more := true; more; {
			res, err := h.trails[1].Query(hurried, c.query, nil)
			check(t, err)
			if next := res.GetNextPageToken(); next != "" && next == c.query.GetPageToken() {
				t.Fatalf("%v: the next page is the same", c.query)
			}
			got, c.query.PageToken = append(got, places(res.GetRecords(), nil)...), res.GetNextPageToken()
			if more = res.GetNextPageToken() != ""; more && len(res.GetRecords()) < int(c.query.GetPageSize()) {
				short++
			}
		}
		slices.Reverse(got)
		if want := places(h.records, c.matches); !slices.Equal(got, want) || short < 2 {
			t.Errorf("%v: the pages have %d records of %d, and %d were cut short", c.query, len(got), len(want), short)
		}
	}
}

func TestTalliesCountEachLiveDecisionOfTheTenantsOnce(t *testing.T) {
	s := storetest.Embedded(t)
	h := newHistory(t, s, s)
	h.grow(t, 25)
	since := h.at(2500).Truncate(time.Minute)
	got, want := map[Tally]uint64{}, map[Tally]uint64{}
	for _, r := range h.records {
		if minute := r.GetTime().AsTime().Truncate(time.Minute); !r.GetDryRun() && !minute.Before(since) && r.GetSubject().GetTenant() == "t1" {
			want[Tally{Minute: minute, Tenant: "t1", Actor: r.GetActor().GetId(), Outcome: r.GetOutcome()}]++
		}
	}
	check(t, h.trails[0].Tallies(t.Context(), h.at(2500), []string{"t1"}, func(tally Tally) {
		n := tally.Count
		tally.Count = 0
		got[tally] += n
	}))
	if len(want) == 0 || !maps.Equal(got, want) {
		t.Errorf("%d tallies differ from the %d expected", len(got), len(want))
	}
}

func TestTheChainVerifiesAcrossAnArchiveAndARotation(t *testing.T) {
	s, archive := storetest.Embedded(t), t.TempDir()
	old := openTrail(t, s, archive)
	early, err := old.Checkpoint(t.Context())
	check(t, err)
	_, err = old.Archive(t.Context(), time.Now().Add(time.Hour), "test")
	check(t, err)
	check(t, old.Flush(t.Context()))
	rotated := openTrail(t, s, archive, secret.Secret{2}, secret.Secret{1})
	late, err := rotated.Checkpoint(t.Context())
	check(t, err)
	export := exportOf(t, rotated)
	verify := func(pem string, checkpoints ...*pdpv1.AuditCheckpoint) (*chain.Report, error) {
		keys, err := chain.ParseKeys([]byte(pem))
		check(t, err)
		return chain.Verify(chain.ReadExport(bytes.NewReader(export)), chain.Trust{Keys: keys, Checkpoints: checkpoints})
	}
	if report, err := verify(rotated.PublicKeys(), early, late); err != nil || report.Records != 3 {
		t.Errorf("got %v, %v", report, err)
	}
	if _, err := verify(old.PublicKeys()); err == nil {
		t.Error("the old key alone was enough")
	}
	if records, err := verifyAsDocumented(export, rotated.PublicKeys(), late); err != nil || records != 3 {
		t.Errorf("the verifier written from the manual found %d records, %v", records, err)
	}
	export[len(export)-1]++
	if _, err := verifyAsDocumented(export, rotated.PublicKeys(), late); err == nil {
		t.Error("the verifier written from the manual passed a changed byte")
	}
}

func TestABlockLargerThanTheStoresLimitStillReachesTheChain(t *testing.T) {
	trail := openTrail(t, storetest.Embedded(t), t.TempDir())
	trail.stop()
	trail.config.MaxStoreBytes = 1024
	h := history{trails: [2]*Trail{trail}, random: rand.New(rand.NewPCG(testseed.Get(t), 2))}
	h.grow(t, 1)
	check(t, trail.Record(&pdpv1.AuditRecord{}))
	if err := trail.Flush(t.Context()); !errors.Is(err, errHeld) || !trail.Status().Held {
		t.Errorf("past the limit: %v, %+v", err, trail.Status())
	}
}
