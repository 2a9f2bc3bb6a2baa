package edge

import (
	"errors"
	"fmt"
	"io"
	"net/http"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/internal/guards/httpwire"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/quota"
)

// ReadBody reads a request's body, and waits for the request's turn to be decoded. The caller should call EndTurn on the place
// before it waits for anything else, and must call Leave when the request ends.
func (e *Edge) ReadBody(w http.ResponseWriter, r *http.Request, token *identity.Token) ([]byte, *quota.Place, *pdp.Refusal) {
	var body []byte
	var err error
	size := r.ContentLength
	if size < 0 {
		body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, httpwire.MaxBodyBytes))
		size = int64(len(body))
	}
	if _, large := errors.AsType[*http.MaxBytesError](err); large || size > httpwire.MaxBodyBytes {
		// A client that is still sending would see a broken connection and not the refusal.
		_, _ = io.CopyN(io.Discard, r.Body, 2*httpwire.MaxBodyBytes)
		return nil, nil, pdp.NewRefusal(http.StatusRequestEntityTooLarge, fmt.Sprintf("A request may have %d MiB at most.", httpwire.MaxBodyBytes>>20))
	}
	place, ok := e.Room.Enter(int(size), token.Subject.GetTenant(), token.Subject.GetId(), token.Actor.GetId())
	if !ok {
		_, _ = io.Copy(io.Discard, r.Body)
		return nil, nil, pdp.NewRefusal(http.StatusTooManyRequests,
			fmt.Sprintf("Too many large requests are open: a caller may have %d MiB. Try again when one has ended.", e.Room.Each()>>20))
	}
	if r.ContentLength >= 0 {
		body = make([]byte, size)
		_, err = io.ReadFull(r.Body, body)
	}
	if err == nil {
		err = place.AwaitTurn(r.Context())
	}
	if err != nil {
		place.Leave()
		return nil, nil, pdp.NewRefusal(http.StatusBadRequest, "The request's body could not be read.")
	}
	return body, &place, nil
}
