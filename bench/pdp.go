package main

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/agentpdp/agentpdp/bench/load"
	"github.com/agentpdp/agentpdp/bench/workload"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
)

const policyFile = "policy.yaml"

type object = map[string]any

// startPDP starts pdp with default settings. With jwks, it accepts the tokens of the issuer that has those keys.
func (s *scene) startPDP(ctx context.Context, policy, jwks []byte) error {
	s.key, s.approverKey = "pdp_"+rand.Text(), "pdp_"+rand.Text()
	hash := func(key string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(key))) }
	agent := object{"name": "agent", "sha256": hash(s.key), "can": []string{"decide", "assert", "admin"}}
	approver := object{"name": "approver", "sha256": hash(s.approverKey), "person": object{"id": "approver", "roles": []string{"manager"}}}
	config := object{"listen": "127.0.0.1:0", "policy": policyFile, "keys": []object{agent, approver}}
	files := map[string][]byte{policyFile: policy}
	logged, dialer := " url", load.HTTP
	if s.row.wire.grpc {
		config["grpc_listen"], logged, dialer = "127.0.0.1:0", " grpc_url", load.GRPC
	}
	if jwks != nil {
		files["jwks.json"], agent["audiences"] = jwks, []string{audience}
		trusted := object{"issuer": issuerName, "jwks_file": "jwks.json"}
		if config["issuers"] = []object{trusted}; s.gateway == nil {
			trusted["claims"] = object{"attributes": `{"limit": claims.limit}`}
		}
	}
	if s.gateway != nil {
		config["gateway"] = s.gateway
	}
	if s.row.redis {
		address, err := s.startRedis(ctx)
		if err != nil {
			return err
		}
		files["secret"], config["secret_file"], config["redis"] = []byte(hash(rand.Text())), "secret", object{"url": "redis://" + address}
	}
	env, err := s.profileEnvironment()
	if err != nil {
		return err
	}
	if files["pdp.json"], err = json.Marshal(config); err != nil {
		return err
	}
	if err := s.serve(files, env, "serve", "--config", "pdp.json"); err != nil {
		return err
	}
	listening := regexp.MustCompile(logged + `=(?:\w+://)?(127\.0\.0\.1:\d+)\s`)
	return s.server.await(ctx, func() bool {
		match := listening.FindSubmatch(s.server.printed())
		if match != nil {
			s.address = string(match[1])
			s.dial = dialer(ctx, s.address)
		}
		return match != nil
	})
}

// isReady reports whether pdp has tried each of its upstreams.
func isReady(ctx context.Context, address string) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/readyz", nil)
	if err != nil {
		return false
	}
	res, err := http.DefaultClient.Do(req)
	return err == nil && res.Body.Close() == nil && res.StatusCode == http.StatusOK
}

// startRedis starts a Redis that syncs every write, as pdp requires. It shares the load's core.
func (s *scene) startRedis(ctx context.Context) (string, error) {
	addresses, err := freeAddresses(ctx, 1)
	if err != nil {
		return "", err
	}
	host, port, _ := net.SplitHostPort(addresses[0])
	redis, err := s.launch(s.loadCPU, nil, "redis-server", "--bind", host, "--port", port, "--save", "",
		"--appendonly", "yes", "--appendfsync", "always")
	if err != nil {
		return "", err
	}
	return addresses[0], redis.awaitPort(ctx, addresses[0])
}

func protoRoute(method, key string) load.Route {
	return load.Route{Path: "/pdp.v1." + method, ContentType: "application/proto", Key: key}
}

// rpcWire calls a method of DecisionService on a front: grpc, proto or json.
func rpcWire[Response any, P interface {
	*Response
	proto.Message
}](front, method string, request func(*pdpv1.DecideBatchRequest) proto.Message, decisions func(P) []*pdpv1.Decision) wire {
	w := wire{grpc: front == "grpc", route: protoRoute("DecisionService/"+method, "")}
	marshal, unmarshal := proto.Marshal, proto.Unmarshal
	if front == "json" {
		marshal, unmarshal, w.route.ContentType = protojson.Marshal, protojson.Unmarshal, "application/json"
	}
	w.encode = func(batch *pdpv1.DecideBatchRequest) ([]byte, error) { return marshal(request(batch)) }
	w.granted = func(answer []byte) (granted []bool, err error) {
		res := P(new(Response))
		err = unmarshal(answer, res)
		for _, decision := range decisions(res) {
			granted = append(granted, decision.GetOutcome() == pdpv1.Outcome_OUTCOME_GRANTED)
		}
		return granted, err
	}
	return w
}

func singleWire(front string) wire {
	return rpcWire(front, "Decide", func(batch *pdpv1.DecideBatchRequest) proto.Message { return workload.First(batch) },
		func(res *pdpv1.DecideResponse) []*pdpv1.Decision { return []*pdpv1.Decision{res.GetDecision()} })
}

func batchWire(front string) wire {
	return rpcWire(front, "DecideBatch", func(batch *pdpv1.DecideBatchRequest) proto.Message { return batch },
		(*pdpv1.DecideBatchResponse).GetDecisions)
}

func authZENWire() wire {
	return wire{
		route: load.Route{Path: "/access/v1/evaluation", ContentType: "application/json"},
		encode: func(batch *pdpv1.DecideBatchRequest) ([]byte, error) {
			req := workload.First(batch)
			kind, action, _ := strings.Cut(req.GetPermission(), ".")
			data := req.GetData().AsMap()
			id := data["id"]
			delete(data, "id")
			return json.Marshal(object{
				"subject":  object{"type": "user", "id": req.GetSubject().GetId(), "properties": properties(req.GetSubject())},
				"action":   object{"name": action},
				"resource": object{"type": kind, "id": id, "properties": data},
				"context":  object{"agent": req.GetActor().GetId(), "delegation": object{"scopes": req.GetDelegation().GetScopes()}},
			})
		},
		granted: func(answer []byte) ([]bool, error) {
			var res struct{ Decision bool }
			err := json.Unmarshal(answer, &res)
			return []bool{res.Decision}, err
		},
	}
}

// properties is all of a subject but its id, as one object.
func properties(subject *pdpv1.Subject) object {
	all := subject.GetAttributes().AsMap()
	all["tenant"], all["roles"] = subject.GetTenant(), subject.GetRoles()
	return all
}
