package cards_test

import (
	"testing"

	"github.com/agentpdp/agentpdp/internal/cards"
)

func TestTheSpecificationsFormKeepsRequiredAndOptionalMembers(t *testing.T) {
	const card = `{"name": "n", "description": "", "version": "", "supportedInterfaces": [], "defaultInputModes": [], "defaultOutputModes": [],
		"securitySchemes": {}, "capabilities": {"streaming": false, "extensions": []},
		"skills": [{"id": "s", "name": "", "description": "", "tags": [], "examples": []}]}`
	const want = `{"capabilities":{"streaming":false},"defaultInputModes":[],"defaultOutputModes":[],"description":"","name":"n",` +
		`"skills":[{"description":"","id":"s","name":"","tags":[]}],"supportedInterfaces":[],"version":""}`
	var last string
	for form := range cards.SignedForms([]byte(card)) {
		last = string(form)
	}
	if last != want {
		t.Errorf("got %s, want %s", last, want)
	}
}
