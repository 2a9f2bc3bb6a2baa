package server

import (
	"context"
	"encoding/json"
	"io"
	"mime"
	"net/http"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/server/authzen"
	"github.com/agentpdp/agentpdp/internal/server/wire"
)

// endpoint answers one AuthZEN request with a JSON text.
type endpoint func(context.Context, *authorize.Service, *identity.Caller, *structpb.Struct) ([]byte, error)

// registerAuthZEN adds the standard's endpoints and the metadata that names them. That is open to anyone, since a client
// reads it before it knows where to send its key.
func (s *Server) registerAuthZEN() {
	metadata := map[string]string{"policy_decision_point": s.config.PublicURL}
	serve := func(name, path string, answer endpoint) {
		metadata[name] = s.config.PublicURL + path
		s.handlePlain("POST "+path, s.authZEN(answer))
	}
	serve("access_evaluation_endpoint", "/access/v1/evaluation", authzen.Evaluation)
	serve("access_evaluations_endpoint", "/access/v1/evaluations", authzen.Evaluations)
	serve("search_action_endpoint", "/access/v1/search/action", authzen.SearchAction)
	s.handlePlain("GET /.well-known/authzen-configuration", func(w http.ResponseWriter, r *http.Request) error {
		echoRequestID(w, r)
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(metadata) // It fails only if the client has gone.
		return nil
	})
}

func echoRequestID(w http.ResponseWriter, r *http.Request) {
	if id := r.Header["X-Request-Id"]; id != nil {
		w.Header()["X-Request-Id"] = id
	}
}

// authZEN is the standard's HTTP binding.
func (s *Server) authZEN(answer endpoint) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		echoRequestID(w, r)
		response, err := s.evaluate(r, answer)
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(response) // It fails only if the client has gone.
		return nil
	}
}

func (s *Server) evaluate(r *http.Request, answer endpoint) (response []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = panicked(cause)
		}
	}()
	caller, err := s.authenticate(r.Context(), r.Header["Authorization"])
	if err != nil {
		return nil, err
	}
	for _, capability := range [...]identity.Capability{identity.Decide, identity.Assert} {
		if err := caller.Require(capability); err != nil {
			return nil, err
		}
	}
	room, err := s.admission.takeQuota(caller, false)
	if err != nil {
		return nil, err
	}
	defer room.close()
	body, err := readJSON(r)
	if err != nil {
		return nil, err
	}
	if err := room.acquire(r.Context(), len(body)); err != nil {
		return nil, err
	}
	request, err := wire.DecodeObject(body)
	if err != nil {
		return nil, err
	}
	return answer(r.Context(), s.config.Service, caller, request)
}

func readJSON(r *http.Request) ([]byte, error) {
	if contentType := r.Header.Get("Content-Type"); contentType != "application/json" {
		if media, _, _ := mime.ParseMediaType(contentType); media != "application/json" {
			return nil, fault.InvalidArgument.Errorf("send the request with `Content-Type: application/json`")
		}
	}
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, fault.InvalidArgument.Errorf("send the request uncompressed")
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, bounds.MaxRequestBytes+1))
	if err != nil {
		return nil, fault.InvalidArgument.Errorf("the request did not arrive whole")
	}
	if len(body) > bounds.MaxRequestBytes {
		return nil, tooLarge()
	}
	return body, nil
}
