package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/agentpdp/agentpdp/bench/load"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
)

const (
	publishedTool = "orders_search"
	gatewayPolicy = `version: 1
resources:
  order:
    actions:
      search:
        collection: true
        arguments:
          type: object
          required: [query, limit]
          properties: {query: {type: string}, limit: {type: integer}, attachment: {}}
roles: {member: {}}
rules:
  - {id: members, effect: allow, permissions: [order.search], roles: [member], when: arguments.limit <= 100}
`
	smallArguments = `{"query":"open orders from the last week","limit":20}`
	smallContent   = `"content":[{"type":"text","text":"There are 3 open orders: A-1041, A-1044 and A-1050."}]`

	// largeSize is the length in bytes of a large call's or result's payload.
	largeSize = 3_000_000
)

// traffic is what a gateway row sends, and what comes back.
type traffic struct {
	// version is the version of MCP that the callers speak.
	version string
	// payload, unless nil, makes a JSON value of largeSize bytes. It is in the result if inResult, or else in the call.
	payload  func() string
	inResult bool
}

func longString() string {
	const sentence = `The order was packed on Monday and left the warehouse the next morning.\n`
	return `"` + strings.Repeat(sentence, largeSize/len(sentence)) + `"`
}

func smallObjects() string {
	list := []byte("[")
	for n := 0; len(list) < largeSize; n++ {
		list = fmt.Appendf(list, `{"id":%d,"state":"open"},`, n)
	}
	return string(list[:len(list)-1]) + "]"
}

// startGateway starts the tool's server, whose result has these members, and the row's server in front of it.
func (s *scene) startGateway(ctx context.Context, members string) (tools *toolServer, signer *issuer, err error) {
	if signer, err = newIssuer(); err != nil {
		return nil, nil, err
	}
	if tools, err = s.startToolServer(ctx, []byte("{"+members+"}")); err != nil {
		return nil, nil, err
	}
	if s.row.engine == reverseProxy {
		return tools, signer, s.startReverseProxy(ctx, tools.url)
	}
	s.gateway = object{"audience": audience, "upstreams": object{"orders": object{"mcp": tools.url + "/mcp", "permission": "order.search"}}}
	if err := s.startPDP(ctx, []byte(gatewayPolicy), signer.jwks); err != nil {
		return nil, nil, err
	}
	return tools, signer, s.server.await(ctx, func() bool { return isReady(ctx, s.address) })
}

// callTool calls the tool with a request from toolCall, and checks that the answer holds want.
type callTool func(id int, request string, want []byte) error

// toolCaller connects as a person with a token and a session of their own.
func (s *scene) toolCaller(ctx context.Context, signer *issuer, person int) (callTool, error) {
	identity, err := signer.tokenFor(&pdpv1.DecideRequest{
		Subject: &pdpv1.Subject{Id: fmt.Sprint("person-", person), Tenant: "acme", Roles: []string{"member"}},
		Actor:   &pdpv1.Actor{Id: "assistant"}, Delegation: &pdpv1.Delegation{Scopes: []string{"order:search"}},
	})
	if err != nil {
		return nil, err
	}
	token, version, session := identity.GetAccessToken(), s.row.traffic.version, ""
	if version == withSessions {
		if session, err = initialize(ctx, "http://"+s.address+"/mcp", token); err != nil {
			return nil, err
		}
	}
	send, err := load.HTTP(ctx, s.address)(load.Route{Path: "/mcp", ContentType: "application/json", Key: token, Header: mcpHeader(version, session)})
	var body []byte
	return func(id int, request string, want []byte) error {
		body = append(strconv.AppendInt(append(body[:0], request...), int64(id)+1, 10), '}')
		answer, err := send(body)
		if err == nil && !bytes.Contains(answer, want) {
			err = fmt.Errorf("the answer is not the tool's result: %.600q", answer)
		}
		return err
	}, err
}

// toolCalls measures small calls at the server's peak, and fails unless each made exactly one request to the tool's server.
func (s *scene) toolCalls(ctx context.Context, res *result) error {
	tools, signer, err := s.startGateway(ctx, smallContent)
	if err != nil {
		return err
	}
	request, want := toolCall(s.row.traffic.version, smallArguments), []byte(smallContent)
	callers := make([]load.Caller, s.row.callers)
	for i := range callers {
		call, err := s.toolCaller(ctx, signer, i)
		if err != nil {
			return err
		}
		// A caller's first call opens its session with the tool's server.
		if err := call(0, request, want); err != nil {
			return err
		}
		callers[i] = func(n int) error { return call(n+1, request, want) }
	}
	if _, err := s.server.cpuAtRest(); err != nil {
		return err
	}
	calls, others := tools.calls.Load(), tools.others.Load()
	if err := s.peak(ctx, callers, res); err != nil {
		return err
	}
	calls, others = tools.calls.Load()-calls, tools.others.Load()-others
	// The gateway reads the list of tools again about once a minute, which takes a few requests.
	if allowed := 6 * int64(time.Since(s.server.began)/(45*time.Second)); calls != int64(s.sent) || others > allowed {
		return fmt.Errorf("%d calls made %d calls of the tool and %d other requests", s.sent, calls, others)
	}
	return nil
}

// largeCalls measures the memory that one large call adds to a new process, and the CPU time of each of the next few.
func (s *scene) largeCalls(ctx context.Context, res *result) error {
	const timed = 5
	payload, arguments, members, want := s.row.traffic.payload(), smallArguments, smallContent, []byte(smallContent)
	switch {
	case !s.row.traffic.inResult:
		arguments = strings.TrimSuffix(arguments, "}") + `,"attachment":` + payload + "}"
	case payload[0] == '"':
		members, want = `"content":[{"type":"text","text":`+payload+"}]", []byte(payload)
	default:
		members, want = members+`,"structuredContent":{"orders":`+payload+"}", []byte(payload)
	}
	request := toolCall(withSessions, arguments)
	var extra []float64
	for range s.Repeats {
		s.stop()
		if err := os.RemoveAll(s.dir); err != nil {
			return err
		}
		tools, signer, err := s.startGateway(ctx, members)
		if err != nil {
			return err
		}
		call, err := s.toolCaller(ctx, signer, 0)
		if err != nil {
			return err
		}
		before, err := s.server.memoryMiB("VmRSS")
		if err != nil {
			return err
		}
		if err := call(0, request, want); err != nil {
			return err
		}
		if tools.lastSize.Load() < int64(len(arguments)) {
			return fmt.Errorf("the tool was sent %d bytes, and its arguments have %d", tools.lastSize.Load(), len(arguments))
		}
		began, err := s.server.cpuAtRest()
		if err != nil {
			return err
		}
		peak, err := s.server.peakMiB()
		for n := 1; n <= timed && err == nil; n++ {
			err = call(n, request, want)
		}
		if err != nil {
			return err
		}
		ended, err := s.server.cpuAtRest()
		if err != nil {
			return err
		}
		extra, res.CPURuns = append(extra, peak-before), append(res.CPURuns, micros(ended-began)/timed)
	}
	res.ExtraMiB, res.CPU = median(extra), median(res.CPURuns)
	return nil
}
