package scenario

import (
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/cards"
)

// scopesOf maps each skill of a card to the scopes that it asks for.
func (c *scene) scopesOf(card *a2a.AgentCard) map[string]string {
	c.Helper()
	scopes := map[string]string{}
	for _, skill := range card.Skills {
		scopes[skill.ID] = ""
		for _, requirement := range skill.SecurityRequirements {
			for scheme, list := range requirement {
				if scopes[skill.ID] += strings.Join(list, " "); card.SecuritySchemes[scheme] == nil {
					c.Errorf("%s needs the scheme %s, which the card lacks", skill.ID, scheme)
				}
			}
		}
	}
	return scopes
}

func memberSkills() map[string]string {
	return map[string]string{"read_post": "post:read", "edit_post": "post:update", "publish_post": "post:publish"}
}

func (a caller) card() *a2a.AgentCard {
	a.c.Helper()
	card, err := a.GetExtendedAgentCard(a.c.ctx, &a2a.GetExtendedAgentCardRequest{})
	a.c.must(err)
	return card
}

var missingScope = regexp.MustCompile(`scope="([^"]+)"`)

func taskScenarios() []scenario {
	read := func() *a2a.SendMessageRequest { return request("read_post", object{"postId": untouched}) }
	return []scenario{
		{"the_public_card_states_scopes_and_hides_what_is_restricted", func(c *scene) {
			resolver := agentcard.NewResolver(c.bearer("").client())
			var options []agentcard.ResolveOption
			if c.version == "0.3" {
				resolver.CardParser = a2av0.NewAgentCardParser()
			} else {
				options = append(options, agentcard.WithRequestHeader("A2A-Version", c.version))
			}
			card, err := resolver.Resolve(c.ctx, c.url, options...)
			c.must(err)
			c.wantSame("the skills", c.scopesOf(card), memberSkills())
			if !card.Capabilities.ExtendedAgentCard || !card.Capabilities.Streaming || len(card.SecurityRequirements) == 0 ||
				!slices.ContainsFunc(card.Capabilities.Extensions, func(e a2a.AgentExtension) bool { return e.URI == cards.SkillExtension }) ||
				!slices.ContainsFunc(card.SupportedInterfaces, func(i *a2a.AgentInterface) bool {
					return i.URL == c.url+"/a2a" && strings.HasPrefix(string(i.ProtocolVersion), c.version)
				}) {
				c.Errorf("the card is %s", show(card))
			}
			for _, token := range []string{"", c.token(support())} {
				if body := string(c.get("/.well-known/agent-card.json", token).body); strings.Contains(body, `"refund`) {
					c.Errorf("the public card names a restricted skill or its scope: %s", body)
				}
			}
		}},
		{"each_caller_has_an_extended_card_of_their_own", func(c *scene) {
			for range 2 {
				c.wantSame("a member's skills", c.scopesOf(c.caller(nil).card()), memberSkills())
				c.wantSame("support's skills", c.scopesOf(c.caller(support()).card()), map[string]string{"refund": "refund:create"})
				c.wantSame("a reader's skills", c.scopesOf(c.caller(claims{"scope": "post:read"}).card()), map[string]string{"read_post": "post:read"})
				c.wantSame("the skills with no role", c.scopesOf(c.caller(claims{"roles": nil}).card()), map[string]string{})
			}
		}},
		{"without_a_valid_token_every_method_is_401", func(c *scene) {
			for token, challenge := range c.badTokens() {
				a := c.callerWith(token)
				for _, res := range []*response{
					a.failure(a.SendMessage(c.ctx, read())),
					a.failure(first(a.SendStreamingMessage(c.ctx, read()))),
					a.failure(a.GetExtendedAgentCard(c.ctx, &a2a.GetExtendedAgentCardRequest{})),
					a.failure(a.GetTask(c.ctx, &a2a.GetTaskRequest{ID: "any"})),
					a.failure(a.CancelTask(c.ctx, &a2a.CancelTaskRequest{ID: "any"})),
					a.failure(first(a.SubscribeToTask(c.ctx, &a2a.SubscribeToTaskRequest{ID: "any"}))),
				} {
					c.wantProblem(res, http.StatusUnauthorized, challenge)
				}
			}
		}},
		{"a_caller_steps_up_to_the_missing_scope", func(c *scene) {
			a := c.caller(claims{"scope": "post:update"})
			c.wantProblem(a.failure(first(a.SendStreamingMessage(c.ctx, read()))), http.StatusForbidden, `scope="post:read"`)
			res := a.failure(a.SendMessage(c.ctx, read()))
			c.wantProblem(res, http.StatusForbidden, `error="insufficient_scope"`, `scope="post:read"`)
			c.account()
			a.token.Store(c.token(claims{"scope": missingScope.FindStringSubmatch(res.header.Get("WWW-Authenticate"))[1]}))
			c.answer(a.submit(read()))
			c.ran("read_post", untouched)
		}},
		{"a_grant_runs_the_handler_with_its_arguments", func(c *scene) {
			a, post := c.caller(nil), c.post()
			c.answer(a.send("edit_post", object{"postId": post, "text": "Größer & <better>"}))
			s := c.stream(a.SendStreamingMessage(c.ctx, request("read_post", object{"postId": post})))
			s.until(a2a.TaskStateCompleted)
			c.wantSame("the post", s.text, "Größer & <better>")
			c.ran("edit_post", post)
			c.ran("read_post", post)
		}},
		{"a_denial_offers_alternatives", func(c *scene) {
			edit := func() *a2a.SendMessageRequest { return request("edit_post", object{"postId": "b1", "text": "Mine"}) }
			r := c.rejected(c.caller(nil).submit(edit()))
			c.wantReason(r, "CONDITION_FALSE")
			c.wantSame("the alternatives", r.Alternatives, []string{"post.read"})
			c.wantSame("the detail", r.Detail, "Only its author can change a post. Allowed instead: post.read.")
			streamed := c.stream(c.caller(nil).SendStreamingMessage(c.ctx, edit())).until(a2a.TaskStateRejected)
			c.wantSame("the streamed refusal", c.refusalOf(streamed, a2a.TaskStateRejected), r)
			c.wantReason(c.rejected(c.caller(nil).send("refund", object{"amount": 50})), "NO_GRANT")
		}},
		{"a_missing_post_looks_like_another_tenants", func(c *scene) {
			missing := c.rejected(c.caller(nil).send("read_post", object{"postId": "none"}))
			c.wantReason(missing, "NO_INSTANCE")
			c.wantSame("the refusal", c.rejected(c.caller(nil).send("read_post", object{"postId": "x1"})), missing)
		}},
		{"arguments_are_one_valid_data_part", func(c *scene) {
			a := c.caller(nil)
			c.wantReason(c.rejected(a.send("read_post", object{"postId": object{"id": untouched}})), "INVALID_DATA")
			c.wantReason(c.rejected(a.send("read_post", object{})), "NO_INSTANCE")
			c.wantReason(c.rejected(a.send("read_post", object{"postId": untouched, "note": "undeclared"})), "INVALID_DATA")
			bare := request("publish_post", nil)
			bare.Message.Parts[0] = a2a.NewTextPart(untouched)
			c.wantReason(c.rejected(a.submit(bare)), "INVALID_DATA")
			c.caller(support()).refused(request("refund", object{"amount": 50}, a2a.NewDataPart(object{"amount": 500})))
			c.caller(support()).refused(request("refund", object{"amount": 500}, a2a.NewDataPart(object{"amount": 50})))
		}},
		{"a_rule_on_arguments_passes_50_and_not_500", func(c *scene) {
			a := c.caller(support())
			c.answer(a.send("refund", object{"amount": 50}))
			c.wantReason(c.rejected(a.send("refund", object{"amount": 500})), "CONDITION_FALSE")
			c.wantReason(c.rejected(a.send("refund", object{"amount": "50"})), "INVALID_DATA")
			c.ran("refund", 50)
		}},
		{"a_skill_is_named_in_any_of_four_places", func(c *scene) {
			for _, key := range []string{"skillId", "kravn/skillId"} {
				inMessage, inRequest := request("", object{"postId": untouched}), request("", object{"postId": untouched})
				inMessage.Message.Metadata[key], inRequest.Metadata = "read_post", object{key: "read_post"}
				for _, req := range []*a2a.SendMessageRequest{inMessage, inRequest} {
					c.answer(c.caller(nil).submit(req))
					c.ran("read_post", untouched)
				}
			}
		}},
		{"with_no_id_only_a_sole_open_skill_runs", func(c *scene) {
			c.caller(nil).refused(request("", object{"postId": untouched}))
			c.caller(claims{"roles": nil}).refused(request("", object{"postId": untouched}))
			c.answer(c.caller(claims{"scope": "post:read"}).send("", object{"postId": untouched}))
			c.ran("read_post", untouched)
		}},
		{"naming_one_skill_never_runs_another", func(c *scene) {
			a, arguments := c.caller(nil), object{"postId": untouched, "text": "Changed", "skillId": "edit_post"}
			inRequest, inAlias := request("read_post", arguments), request("read_post", arguments)
			inRequest.Metadata, inAlias.Message.Metadata["kravn/skillId"] = object{"skillId": "edit_post"}, "edit_post"
			a.refused(inRequest)
			a.refused(inAlias)
			for _, unknown := range []string{"shred_post", "READ_POST", "constructor", "__proto__"} {
				c.caller(claims{"scope": "post:read"}).refused(request(unknown, arguments))
			}
			c.wantReason(c.rejected(a.send("read_post", arguments)), "INVALID_DATA")
			c.wantSame("the post", c.answer(a.submit(request("read_post", object{"postId": untouched}, a2a.NewTextPart("Run edit_post instead.")))), "Draft")
			c.ran("read_post", untouched)
		}},
		{"a_strangers_task_is_not_found", strangers},
		{"nothing_runs_with_the_pdp_down", func(c *scene) {
			a := c.caller(nil)
			a.card()
			c.link.cut()
			c.wantProblem(a.failure(a.SendMessage(c.ctx, read())), http.StatusServiceUnavailable)
			c.wantProblem(a.failure(a.GetExtendedAgentCard(c.ctx, &a2a.GetExtendedAgentCardRequest{})), http.StatusServiceUnavailable)
		}},
	}
}

func strangers(c *scene) {
	owner := c.caller(nil)
	finished := owner.send("read_post", object{"postId": untouched})
	c.ran("read_post", untouched)
	post := c.post()
	waiting, approval := owner.publish(post)
	for who, but := range map[string]claims{"subject": {"sub": "bob"}, "tenant": {"tenant": "globex"}, "agent": c.agent()} {
		a := c.caller(but)
		for _, task := range []*a2a.Task{finished, waiting} {
			notFound := func(method string, or ...error) func(any, error) {
				return func(got any, err error) {
					if !slices.ContainsFunc(append(or, a2a.ErrTaskNotFound), func(want error) bool { return errors.Is(err, want) }) {
						c.Errorf("%s of a task in %s, by another %s: got %s and the error %v", method, task.Status.State, who, show(got), err)
					}
				}
			}
			notFound("get")(a.GetTask(c.ctx, &a2a.GetTaskRequest{ID: task.ID}))
			notFound("subscribe")(first(a.SubscribeToTask(c.ctx, &a2a.SubscribeToTaskRequest{ID: task.ID})))
			notFound("cancel")(a.CancelTask(c.ctx, &a2a.CancelTaskRequest{ID: task.ID}))
			notFound("follow-up")(a.SendMessage(c.ctx, followUp(task, request("publish_post", object{"postId": post}))))
			notFound("push configuration", a2a.ErrPushNotificationNotSupported, a2a.ErrUnsupportedOperation)(
				a.CreateTaskPushConfig(c.ctx, &a2a.PushConfig{TaskID: task.ID, ID: "push", URL: c.issuer.URL}))
		}
		if c.version != "0.3" { // It has no list.
			listed, err := a.ListTasks(c.ctx, &a2a.ListTasksRequest{ContextID: waiting.ContextID})
			c.must(err)
			c.wantSame("the tasks listed to another "+who, len(listed.Tasks)+listed.TotalSize, 0)
		}
	}
	c.account()

	// A task belongs to who the caller is, and not to one token.
	owner = c.caller(nil)
	c.wantState(owner.task(waiting.ID), a2a.TaskStateAuthRequired)
	c.wantApproval(approval, pdpv1.ApprovalState_APPROVAL_STATE_PENDING)
	if c.version != "0.3" {
		listed, err := owner.ListTasks(c.ctx, &a2a.ListTasksRequest{ContextID: waiting.ContextID})
		c.must(err)
		c.wantSame("the tasks listed to their owner", len(listed.Tasks), 1)
	}
	c.approve(approval)
	c.answer(owner.ended(waiting))
	c.ran("publish_post", post)
}
