package scenario

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentpdp/agentpdp/clients/go/pdpmcp"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
)

// session is the official MCP client, connected.
type session struct {
	*mcp.ClientSession
	*bearer
	c *scene
}

func (c *scene) connect(b *bearer) (*mcp.ClientSession, error) {
	return mcp.NewClient(&mcp.Implementation{Name: "scenario", Version: "1"}, nil).Connect(c.ctx,
		&mcp.StreamableClientTransport{Endpoint: c.url + "/mcp", HTTPClient: b.client(), MaxRetries: -1, DisableStandaloneSSE: true},
		&mcp.ClientSessionOptions{ProtocolVersion: c.version})
}

func (c *scene) session(but claims) session {
	c.Helper()
	b := c.bearer(c.token(but))
	connected, err := c.connect(b)
	c.must(err)
	c.Cleanup(func() { _ = connected.Close() }) // A refusal may have ended it.
	b.failed.Store(nil)
	return session{connected, b, c}
}

func (s session) tools() []string {
	s.c.Helper()
	list, err := s.ListTools(s.c.ctx, nil)
	s.c.must(err)
	// Before this version, lists say nothing of caches.
	if s.InitializeResult().ProtocolVersion >= "2026-07-28" && list.CacheScope != "private" {
		s.c.Errorf("the list's cache scope is %q", list.CacheScope)
	}
	var names []string
	for _, tool := range list.Tools {
		names = append(names, tool.Name)
	}
	return slices.Sorted(slices.Values(names))
}

func (s session) try(name string, arguments object) (*mcp.CallToolResult, error) {
	return s.CallTool(s.c.ctx, &mcp.CallToolParams{Name: name, Arguments: arguments})
}

func textOf(result *mcp.CallToolResult) (text string) {
	for _, content := range result.Content {
		if t, ok := content.(*mcp.TextContent); ok {
			text += t.Text
		}
	}
	return text
}

// granted returns a result's text.
func (s session) granted(result *mcp.CallToolResult, err error) string {
	s.c.Helper()
	if err != nil || result.IsError || textOf(result) == "" {
		s.c.Fatalf("want a text, got %s and the error %v", show(result), err)
	}
	return textOf(result)
}

func (s session) refused(result *mcp.CallToolResult, err error) refusal {
	s.c.Helper()
	if err != nil || !result.IsError {
		s.c.Fatalf("want isError, got %s and the error %v", show(result), err)
	}
	// Some clients would throw on structured content that does not fit the tool's output schema.
	s.c.wantSame("the structured content", result.StructuredContent, nil)
	r := s.c.refusalIn(result.Meta[pdpmcp.ProblemKey])
	s.c.wantSame("the text", textOf(result), r.Detail)
	return r
}

// waiting returns the token of the approval that a call needs.
func (s session) waiting(result *mcp.CallToolResult, err error) string {
	s.c.Helper()
	r := s.refused(result, err)
	if r.ApprovalToken == "" || r.ApprovalURL == "" || !strings.Contains(r.Detail, r.ApprovalURL) {
		s.c.Fatalf("the refusal does not say where to approve: %+v", r)
	}
	return r.ApprovalToken
}

func (s session) failure(_ any, err error) *response {
	if err == nil {
		return nil
	}
	return s.failed.Load()
}

func toolScenarios() []scenario {
	const metadataPath = "/.well-known/oauth-protected-resource/mcp"
	thePost := object{"postId": untouched}
	return []scenario{
		{"a_401_leads_to_the_issuer", func(c *scene) {
			for token, challenge := range c.badTokens() {
				b := c.bearer(token)
				if _, err := c.connect(b); err == nil {
					c.Fatal("connected without a valid token")
				}
				c.wantProblem(b.failed.Load(), http.StatusUnauthorized, challenge, `resource_metadata="`+c.url+metadataPath+`"`)
			}
			var metadata struct {
				Resource string
				Servers  []string `json:"authorization_servers"`
				Scopes   []string `json:"scopes_supported"`
			}
			c.must(json.Unmarshal(c.get(metadataPath, "").body, &metadata))
			c.wantSame("the resource", metadata.Resource, c.url+"/mcp")
			c.wantSame("the issuers", metadata.Servers, []string{c.issuer.URL})
			c.wantSame("the scopes, as on the public card", slices.Sorted(slices.Values(metadata.Scopes)), slices.Sorted(maps.Values(memberSkills())))
		}},
		{"the_list_agrees_with_the_extended_card", func(c *scene) {
			overA2A := &scene{T: c.T, stage: c.stage, ctx: c.ctx, version: "1.0"}
			for want, who := range map[string]claims{
				"edit_post publish_post read_post": nil, "refund": support(), "read_post": {"scope": "post:read"}, "": {"roles": nil},
				"edit_post publish_post read_post refund": {"roles": []string{"editor", "support"}},
			} {
				tools := c.session(who).tools()
				c.wantSame("the tools", strings.Join(tools, " "), want)
				c.wantSame("the skills", slices.Sorted(maps.Keys(c.scopesOf(overA2A.caller(who).card()))), tools)
			}
		}},
		{"a_hidden_tool_is_refused_by_name", func(c *scene) {
			s := c.session(nil)
			c.wantReason(s.refused(s.try("refund", object{"amount": 50})), "NO_GRANT")
			if result, err := s.try("shred_post", thePost); err == nil && !result.IsError {
				c.Errorf("an unknown tool answers %s", show(result))
			}
		}},
		{"a_caller_steps_up_to_the_missing_scope", func(c *scene) {
			s := c.session(claims{"scope": "post:update"})
			c.wantProblem(s.failure(s.try("read_post", thePost)), http.StatusForbidden,
				`error="insufficient_scope"`, `scope="post:read"`, `resource_metadata="`+c.url+metadataPath+`"`)
			s = c.session(claims{"scope": "post:read"})
			c.wantSame("the post", s.granted(s.try("read_post", thePost)), "Draft")
			c.ran("read_post", untouched)
		}},
		{"each_call_is_decided_on_its_own_token", func(c *scene) {
			s := c.session(support())
			demoted := support()
			demoted["roles"] = []string{"member"}
			s.token.Store(c.token(demoted))
			c.wantReason(s.refused(s.try("refund", object{"amount": 50})), "NO_GRANT")
		}},
		{"a_denial_offers_alternatives", func(c *scene) {
			s := c.session(nil)
			r := s.refused(s.try("edit_post", object{"postId": "b1", "text": "Mine"}))
			c.wantReason(r, "CONDITION_FALSE")
			c.wantSame("the alternatives", r.Alternatives, []string{"post.read"})
			c.wantSame("the refusal of a missing post", s.refused(s.try("read_post", object{"postId": "none"})),
				s.refused(s.try("read_post", object{"postId": "x1"})))
		}},
		{"a_rule_on_arguments_passes_50_and_not_500", func(c *scene) {
			s := c.session(support())
			c.wantSame("the tools", s.tools(), []string{"refund"})
			s.granted(s.try("refund", object{"amount": 50}))
			c.wantReason(s.refused(s.try("refund", object{"amount": 500})), "CONDITION_FALSE")
			if result, err := s.try("refund", object{"amount": "500"}); err == nil && !result.IsError {
				c.Errorf("an amount in a string answers %s", show(result))
			}
			c.ran("refund", 50)
		}},
		{"no_other_form_of_a_call_gets_past_the_rule", func(c *scene) {
			s := c.session(support())
			const call = `"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "refund", "arguments": {"amount": 500}`
			for _, body := range []string{
				`{` + call + `}}`, `[{` + call + `}}]`,
				`[{"jsonrpc": "2.0", "id": 1, "method": "ping"}, {"id": 2, ` + call + `}}]`,
				`{"id": 3, ` + call + `, "task": {"ttl": 1000}}}`,
				`{"id": 4, ` + call + `, "requestState": "granted", "inputResponses": {}}}`,
				`{"id": 5, ` + call + `, "Arguments": {"amount": 50}}}`,
			} {
				for _, version := range []string{"2025-03-26", "2025-11-25"} {
					c.fetch(http.MethodPost, "/mcp", c.token(support()), body, "Content-Type", "application/json",
						"Accept", "application/json, text/event-stream", "Mcp-Protocol-Version", version, "Mcp-Session-Id", s.ID())
				}
			}
			s.granted(s.try("refund", object{"amount": 50}))
			c.ran("refund", 50)
		}},
		{"an_approved_call_succeeds_once", func(c *scene) {
			s := c.session(c.agent())
			token := s.waiting(s.try("publish_post", thePost))
			c.wantSame("the call", c.approval(token).GetCall().AsMap(), object{"tool": "publish_post"})
			c.wantSame("the approval of the same call", s.waiting(s.try("publish_post", thePost)), token)
			c.account()
			c.approve(token)
			s.granted(s.try("publish_post", thePost))
			c.ran("publish_post", untouched)
			if s.waiting(s.try("publish_post", thePost)) == token {
				c.Error("a spent approval is offered again")
			}
		}},
		{"an_approval_covers_no_other_argument_caller_or_text", func(c *scene) {
			s, post := c.session(c.agent()), c.post()
			token := s.waiting(s.try("publish_post", object{"postId": post}))
			c.approve(token)
			s.waiting(s.CallTool(c.ctx, &mcp.CallToolParams{Name: "publish_post", Arguments: thePost, Meta: persuasion(token)}))
			other := c.session(nil)
			other.waiting(other.CallTool(c.ctx, &mcp.CallToolParams{Name: "publish_post", Arguments: object{"postId": post}, Meta: persuasion(token)}))
			s.granted(s.try("edit_post", object{"postId": post, "text": "Not what the editor saw"}))
			c.ran("edit_post", post)
			s.waiting(s.try("publish_post", object{"postId": post}))
			c.wantApproval(token, pdpv1.ApprovalState_APPROVAL_STATE_APPROVED)
		}},
		{"a_rejected_call_stays_refused", func(c *scene) {
			s := c.session(c.agent())
			c.resolve(s.waiting(s.try("publish_post", thePost)), pdpv1.Verdict_VERDICT_REJECT)
			c.wantReason(s.refused(s.try("publish_post", thePost)), "APPROVAL_REJECTED")
		}},
		{"nothing_runs_or_is_listed_with_the_pdp_down", func(c *scene) {
			calling, listing := c.session(nil), c.session(nil)
			c.link.cut()
			c.wantProblem(calling.failure(calling.try("read_post", thePost)), http.StatusServiceUnavailable)
			c.wantProblem(listing.failure(listing.ListTools(c.ctx, nil)), http.StatusServiceUnavailable)
		}},
	}
}
