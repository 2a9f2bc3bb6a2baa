version: "2"

run:
  build-tags: [interop, soak]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/agentpdp/agentpdp]

linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, exhaustive, misspell, nilerr, unconvert]
  exclusions:
    generated: strict
    rules:
      - {linters: [errcheck], source: '^\s*defer .*\.Close\(\)$'}
      - {linters: [errcheck], source: '^\s*defer os\.Remove(All)?\('}
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    exhaustive:
      explicit-exhaustive-switch: true
    misspell:
      # The wire contract spells it this way.
      ignore-rules: [cancelled]
    depguard:
      # cmd -> cli -> app -> server, gateway, console -> admin, approvalrpc, inspector -> authorize -> domain packages -> store.
      # Each rule covers a layer and all below it. A name is a prefix unless it ends in $.
      rules:
        cmd:
          list-mode: lax
          files:
            - "**/cmd/pdp/**"
            - "!$test"
          allow: [github.com/agentpdp/agentpdp/internal/cli$]
          deny:
            - {pkg: github.com/agentpdp/agentpdp/, desc: cmd is wiring; put the logic in internal/cli}
        below-cli:
          files:
            - "**/internal/{app,server,gateway,console,listings,principal,admin,approvalrpc,inspector,authorize,policy,decide,identity,approvals,budgets,audit,cards,inspect,bounds,decisionid,longcall,pagetoken,store}/**"
            - "!$test"
          deny:
            - {pkg: github.com/agentpdp/agentpdp/internal/cli$, desc: imports point down}
            - {pkg: github.com/agentpdp/agentpdp/internal/cli/, desc: imports point down}
        below-app:
          files:
            - "**/internal/{server,gateway,console,listings,principal,admin,approvalrpc,inspector,authorize,policy,decide,identity,approvals,budgets,audit,cards,inspect,bounds,decisionid,longcall,pagetoken,store}/**"
            - "!$test"
            - "!**/gatewaytest/**"
          deny:
            - {pkg: github.com/agentpdp/agentpdp/internal/app$, desc: imports point down}
            - {pkg: github.com/agentpdp/agentpdp/internal/app/, desc: imports point down}
        below-fronts:
          files:
            - "**/internal/{admin,approvalrpc,inspector,authorize,policy,decide,identity,approvals,budgets,audit,cards,inspect,bounds,decisionid,longcall,pagetoken,store}/**"
            - "!$test"
          deny:
            - {pkg: github.com/agentpdp/agentpdp/internal/server, desc: imports point down}
            - {pkg: github.com/agentpdp/agentpdp/internal/gateway, desc: imports point down}
            - {pkg: github.com/agentpdp/agentpdp/internal/console, desc: imports point down}
        below-services:
          files:
            - "**/internal/{authorize,policy,decide,identity,approvals,budgets,audit,cards,inspect,bounds,decisionid,longcall,pagetoken,store}/**"
            - "!$test"
          deny:
            - {pkg: github.com/agentpdp/agentpdp/internal/admin, desc: imports point down}
            - {pkg: github.com/agentpdp/agentpdp/internal/approvalrpc, desc: imports point down}
            - {pkg: github.com/agentpdp/agentpdp/internal/inspector, desc: imports point down}
        below-authorize:
          files:
            - "**/internal/{policy,decide,identity,approvals,budgets,audit,cards,inspect,bounds,decisionid,longcall,pagetoken,store}/**"
            - "!$test"
          deny:
            - {pkg: github.com/agentpdp/agentpdp/internal/authorize, desc: imports point down}
        below-domain:
          files:
            - "**/internal/store/**"
            - "!$test"
          deny:
            - {pkg: github.com/agentpdp/agentpdp/internal/policy, desc: imports point down}
            - {pkg: github.com/agentpdp/agentpdp/internal/decide, desc: imports point down}
            - {pkg: github.com/agentpdp/agentpdp/internal/identity, desc: imports point down}
            - {pkg: github.com/agentpdp/agentpdp/internal/approvals, desc: imports point down}
            - {pkg: github.com/agentpdp/agentpdp/internal/budgets, desc: imports point down}
            - {pkg: github.com/agentpdp/agentpdp/internal/audit, desc: imports point down}
            - {pkg: github.com/agentpdp/agentpdp/internal/cards, desc: imports point down}
            - {pkg: github.com/agentpdp/agentpdp/internal/inspect, desc: imports point down}
        pure-engine:
          files:
            - "**/internal/decide/**"
            - "!$test"
          deny:
            - {pkg: github.com/agentpdp/agentpdp/internal/store, desc: the engine does no I/O}
            - {pkg: net, desc: the engine does no I/O}
            - {pkg: os, desc: the engine does no I/O}
            - {pkg: connectrpc.com, desc: the engine does no I/O}
            - {pkg: github.com/redis, desc: the engine does no I/O}
        one-path:
          files:
            - "**/internal/{cli,server,gateway,console,policytest}/**"
            - "!$test"
          deny:
            - {pkg: github.com/agentpdp/agentpdp/internal/decide, desc: go through internal/authorize}
            - {pkg: github.com/agentpdp/agentpdp/internal/approvals, desc: go through internal/authorize or internal/approvalrpc}
            - {pkg: github.com/agentpdp/agentpdp/internal/budgets, desc: go through internal/authorize or internal/admin}
        public-client:
          list-mode: lax
          files:
            - "**/clients/go/**"
            - "**/internal/guards/**"
          allow: [github.com/agentpdp/agentpdp/internal/guards/, github.com/agentpdp/agentpdp/internal/testwait$]
          deny:
            - {pkg: github.com/agentpdp/agentpdp/internal, desc: "what the SDK or its tests import ends up in every user's go.sum"}
