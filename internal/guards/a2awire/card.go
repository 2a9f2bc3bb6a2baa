package a2awire

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2acrypto"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"google.golang.org/protobuf/proto"

	pdp "github.com/agentpdp/agentpdp/clients/go"
)

// SignedCard returns a copy of a card, signed in the form in which the A2A SDK writes it.
func SignedCard(ctx context.Context, signer *a2acrypto.Signer, card *a2a.AgentCard) (*a2a.AgentCard, error) {
	return a2asrv.NewSignedCardProducer(
		a2asrv.AgentCardProducerFn(func(context.Context) (*a2a.AgentCard, error) { return card, nil }),
		func(context.Context) ([]*a2acrypto.Signer, error) { return []*a2acrypto.Signer{signer}, nil },
	).Card(ctx)
}

// LegacyCardJSON returns a card that has the members of both A2A 0.3 and 1.0.
func LegacyCardJSON(ctx context.Context, card *a2a.AgentCard) ([]byte, error) {
	producer, ok := a2av0.NewStaticAgentCardProducer(card).(a2asrv.AgentCardJSONProducer)
	if !ok {
		return nil, errors.New("this version of the A2A SDK cannot write a 0.3 card")
	}
	src, err := producer.CardJSON(ctx)
	if err != nil {
		return nil, err
	}
	both, err := pdp.Object(json.RawMessage(src))
	if err != nil {
		return nil, err
	}
	// The SDK writes the security schemes in a form that its own 1.0 client refuses.
	schemes, err := pdp.Object(card.SecuritySchemes)
	if err != nil {
		return nil, err
	}
	for name, scheme := range both.GetFields()["securitySchemes"].GetStructValue().GetFields() {
		proto.Merge(scheme, schemes.GetFields()[name])
	}
	return json.Marshal(both.AsMap())
}

// SignCard returns a card's JSON with the signer's signature as its only one. With no signer it returns it as it is.
func SignCard(ctx context.Context, signer *a2acrypto.Signer, src []byte) ([]byte, error) {
	if signer == nil {
		return src, nil
	}
	var members map[string]any
	if err := json.Unmarshal(src, &members); err != nil || members == nil {
		return nil, errors.New("a card must be a JSON object")
	}
	signature, err := signer.Sign(ctx, src)
	if err != nil {
		return nil, fmt.Errorf("signing the card: %w", err)
	}
	members["signatures"] = []*a2a.AgentCardSignature{signature}
	return json.Marshal(members)
}
