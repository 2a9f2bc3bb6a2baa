package sdktest

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func TestGRPCReachesTheGRPCPort(t *testing.T) {
	replica := apptest.Start(t, apptest.Options{Policy: apptest.File(t, "examples/blog/policy.yaml")})
	client := connect(t, replica.GRPCURL, replica.Key(apptest.Agent), pdp.WithGRPC())
	if _, err := client.Assert(t.Context(), refund(10)); err != nil {
		t.Error(err)
	}
	token := open(t, client)
	if err := client.CancelApproval(t.Context(), token); err != nil {
		t.Error(err)
	}
	if _, err := client.WaitForApproval(t.Context(), token); err == nil || !strings.Contains(err.Error(), "cancelled") {
		t.Errorf("the wait ended with %v", err)
	}
	admin := connect(t, replica.GRPCURL, replica.Key(apptest.Admin), pdp.WithGRPC())
	testwait.For(t, "the audit trail", func() bool {
		return strings.Contains(must(admin.Audit.QueryAudit(t.Context(), &pdpv1.QueryAuditRequest{})).String(), "refund.create")
	})
	if _, err := connect(t, replica.GRPCURL, replica.Key(apptest.Agent), pdp.WithRetries(0)).Assert(t.Context(), refund(10)); err == nil {
		t.Error("the port took a call that was not gRPC")
	}
}

func TestAListingForNobodyIsARefusal(t *testing.T) {
	_, err := connect(t, ownServer(t), agentKey).ListPermissions(t.Context(), &pdp.ListRequest{})
	if denied, ok := errors.AsType[*pdp.DeniedError](err); !ok || denied.Decision.GetRefusal().GetStatus() != 401 {
		t.Errorf("the error is %v", err)
	}
}

func TestAPackageCompilesOnlyItsOwnProtocolLibrary(t *testing.T) {
	const a2a, mcp, server = "a2aproject", "modelcontextprotocol", "agentpdp/agentpdp/internal"
	for dir, unwanted := range map[string][]string{".": {a2a, mcp}, "./pdphttp": {a2a, mcp}, "./pdpa2a": {mcp}, "./pdpmcp": {a2a}} {
		imported := string(must(exec.CommandContext(t.Context(), "go", "list", "-deps", "../../clients/go/"+dir).Output()))
		imported = strings.ReplaceAll(imported, server+"/guards/", "") // These are shared with the gateway.
		for _, name := range append(unwanted, server) {
			if strings.Contains(imported, name) {
				t.Errorf("%s depends on %s", dir, name)
			}
		}
	}
}
