package console_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func TestTheGatewayPageSaysWhyAToolIsWithheldAndAListIsEmpty(t *testing.T) {
	g := startGatewayed(t, "Digs")
	pinned := "permission: research.ask, skills: {dig: {pin: 'sha256:" + strings.Repeat("0", 64) + "'}}"
	apptest.Write(t, g.ConfigFile, strings.Replace(apptest.File(t, g.ConfigFile), "permission: research.ask", pinned, 1))
	sam, gus := signedIn(t, g.Replica, g.Key("sam")), signedIn(t, g.Replica, g.Key("gus"))
	testwait.For(t, "the pin to take effect", func() bool { return strings.Contains(sam.get("/gateway").Body, "is withheld") })

	token := g.issuer.Mint(tokentest.Claims{"tenant": "acme", "client_id": "<b>planner"})
	g.Client("", apptest.JSON).Post("/a2a", `{"jsonrpc": "2.0", "id": 1, "method": "GetExtendedAgentCard", "params": {}}`,
		"Authorization", "Bearer "+token, "A2A-Version", "1.0")
	sam.want(sam.get("/gateway"), http.StatusOK,
		"changed since it was pinned", "pdp gateway review research", "shown no tools", "&lt;b&gt;planner", "withholds 1 of the tools")
	gus.want(gus.get("/gateway"), http.StatusOK, "changed since it was pinned", "!planner")
}
