package sdktest

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
)

func TestFilterKeepsWithinTheLimitsOfABatch(t *testing.T) {
	url := ownServer(t)
	for name, test := range map[string]struct{ items, itemBytes, sharedBytes, batches int }{
		"no items":       {},
		"a full batch":   {items: 1000, batches: 1},
		"many items":     {items: 10001, batches: 11},
		"large items":    {items: 7, itemBytes: 1 << 20, batches: 3},
		"large defaults": {items: 100, sharedBytes: 60_000, batches: 2},
	} {
		t.Run(name, func(t *testing.T) {
			batches := 0
			client := connect(t, url, agentKey, pdp.WithHTTPClient(network(func(req *http.Request) (*http.Response, error) {
				batches++
				return forward(req)
			})))
			var items, want []int
			for i := range test.items {
				if items = append(items, i); i%3 == 0 {
					want = append(want, i)
				}
			}
			req := &pdp.Request{
				Subject:    &pdp.Subject{Id: "0", Tenant: "acme", Roles: []string{"member"}},
				Permission: "post.update",
				Context:    pdp.MustObject(map[string]any{"note": strings.Repeat("x", test.sharedBytes)}),
				RequestId:  "not allowed among a batch's defaults",
			}
			got, err := pdp.FilterFunc(t.Context(), client, req, items, func(i int) any {
				return map[string]any{
					"id": strconv.Itoa(i), "orgId": "acme", "authorId": strconv.Itoa(i % 3), "locked": false,
					"body": strings.Repeat("x", test.itemBytes),
				}
			})
			if err != nil || !slices.Equal(got, want) || batches != test.batches {
				t.Errorf("got %d items of %d in %d batches, %v", len(got), len(want), batches, err)
			}
		})
	}
}

func TestFilterReturnsNothingOfAnIncompleteAnswer(t *testing.T) {
	granted := &pdp.Decision{Outcome: pdp.Granted}
	away := &pdp.Decision{Outcome: pdp.Denied, Reasons: []*pdpv1.Reason{{Code: pdpv1.ReasonCode_REASON_CODE_UNAVAILABLE}}}
	for name, decisions := range map[string][]*pdp.Decision{"too few": {granted}, "the store away": {granted, away}} {
		client := answering(t, &pdpv1.DecideBatchResponse{Decisions: decisions})
		if kept, err := pdp.Filter(t.Context(), client, &pdp.Request{}, []Post{{}, {}}); kept != nil || err == nil {
			t.Errorf("%s: got %v, %v", name, kept, err)
		}
	}
}
