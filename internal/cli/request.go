package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/structpb"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/internal/policytest"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// requestFlags are the flags from which `pdp decide` builds its request.
type requestFlags struct {
	file, subject, tenant, actor, kind, approvalToken string
	attributes, data, arguments, context, call        string
	roles, scopes                                     []string
}

func (f *requestFlags) addFlags(flags *pflag.FlagSet) {
	flags.StringVarP(&f.file, "request", "f", "", "read a whole request, as JSON or YAML, from `FILE` (- for standard input)")
	flags.StringVar(&f.subject, "subject", "", "the `ID` of the person")
	flags.StringVar(&f.tenant, "tenant", "", "the subject's `TENANT`")
	flags.StringSliceVar(&f.roles, "role", nil, "a `ROLE` of the subject; repeat it, or use commas")
	flags.StringVar(&f.attributes, "attributes", "", "the subject's attributes, as an `OBJECT`: JSON, YAML or @FILE")
	flags.StringVar(&f.actor, "actor", "", "the `ID` of the agent")
	flags.StringVar(&f.kind, "actor-kind", "", "the agent's `KIND`")
	flags.StringSliceVar(&f.scopes, "scope", nil, "a `SCOPE` delegated to the agent; repeat it, or use commas or spaces")
	flags.StringVar(&f.data, "data", "", "the instance, as an `OBJECT`")
	flags.StringVar(&f.arguments, "arguments", "", "the action's arguments, as an `OBJECT`")
	flags.StringVar(&f.context, "context", "", "the context, as an `OBJECT`")
	flags.StringVar(&f.call, "call", "", "what will run, as an `OBJECT`")
	flags.StringVar(&f.approvalToken, "approval-token", "", "redeem the approval with this `TOKEN`")
}

func (f *requestFlags) build(cmd *cobra.Command, args []string) (*pdp.Request, error) {
	b, req := requestBuilder{cmd: cmd}, &pdp.Request{}
	if b.given("request") {
		req = policytest.ReadRequest(&b.report, b.readFile(f.file))
	}
	if len(args) > 0 {
		req.Permission = args[0]
	}
	// A flag that was given counts even when empty: --actor "$UNSET" must not turn an agent into its user.
	for _, flag := range []struct {
		name  string
		apply func()
	}{
		{"subject", func() { ensure(&req.Subject).Id = f.subject }},
		{"tenant", func() { ensure(&req.Subject).Tenant = f.tenant }},
		{"role", func() { ensure(&req.Subject).Roles = f.roles }},
		{"attributes", func() { ensure(&req.Subject).Attributes = b.object("attributes", f.attributes) }},
		{"actor", func() { ensure(&req.Actor).Id = f.actor }},
		{"actor-kind", func() { ensure(&req.Actor).Kind = f.kind }},
		{"scope", func() { ensure(&req.Delegation).Scopes = strings.Fields(strings.Join(f.scopes, " ")) }},
		{"data", func() { req.Data = b.object("data", f.data) }},
		{"arguments", func() { req.Arguments = b.object("arguments", f.arguments) }},
		{"context", func() { req.Context = b.object("context", f.context) }},
		{"call", func() { req.Call = b.object("call", f.call) }},
		{"approval-token", func() { req.ApprovalToken = f.approvalToken }},
	} {
		if b.given(flag.name) {
			flag.apply()
		}
	}
	switch {
	case b.err != nil:
		return nil, b.err
	case b.report.Count() > 0:
		return nil, b.report.Err()
	case req.GetPermission() == "":
		return nil, errors.New("name a permission, as in `pdp decide post.read`, or give a request that has one with --request")
	}
	return req, nil
}

// ensure returns the message in the field, which it sets first if need be.
func ensure[T any](field **T) *T {
	if *field == nil {
		*field = new(T)
	}
	return *field
}

// requestBuilder collects the mistakes in a request's sources.
type requestBuilder struct {
	cmd    *cobra.Command
	report yamldoc.Report
	err    error
}

func (b *requestBuilder) given(flag string) bool { return b.cmd.Flags().Changed(flag) }

func (b *requestBuilder) readFile(path string) *yamldoc.Node {
	var src []byte
	var err error
	if path == "-" {
		path = "stdin"
		src, err = io.ReadAll(io.LimitReader(b.cmd.InOrStdin(), yamldoc.MaxBytes+1))
		if len(src) > yamldoc.MaxBytes {
			err = fmt.Errorf("standard input is larger than the limit of %d MiB", yamldoc.MaxBytes>>20)
		}
	} else {
		src, err = yamldoc.ReadFile(path)
	}
	if err != nil {
		b.err = errors.Join(b.err, err)
		return nil
	}
	return b.report.Parse(path, src)
}

func (b *requestBuilder) object(flag, text string) *structpb.Struct {
	var n *yamldoc.Node
	if path, ok := strings.CutPrefix(text, "@"); ok {
		n = b.readFile(path)
	} else {
		n = b.report.Parse("--"+flag, []byte(text))
	}
	if n == nil {
		return nil
	}
	if n.Kind != yamldoc.Map {
		b.report.Errorf(n.Pos, "expected a map such as {id: p1}, or @FILE; found %s", n.Kind)
		return nil
	}
	object, err := pdp.Object(n.Value())
	b.err = errors.Join(b.err, err)
	return object
}
