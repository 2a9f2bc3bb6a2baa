# Tools are pinned here and built into .tools/bin, so that they stay out of go.mod.
BUF_VERSION      := v1.66.0
GOLANGCI_VERSION := v2.12.2
GRPCURL_VERSION  := v1.9.3

BIN := $(CURDIR)/.tools/bin

# The packages whose tests run goroutines against shared state.
RACE_PACKAGES := ./internal/identity/... ./internal/store/... ./internal/authorize/... ./internal/audit ./internal/audit/journal ./internal/gateway/mcpfront ./internal/sdktest

PROVIDER := internal/identity/tokens/tokentest/provider
AXE      := internal/console/testdata/axe
REAL_MCP := internal/gateway/realmcp/testdata

TESTFLAGS ?=
TAGS      := $(if $(PDP_INTEROP_DIR),interop)

export GRPCURL ?= $(BIN)/grpcurl
# A shared cache replays findings under another clone's paths, where generated files are no longer known as such.
export GOLANGCI_LINT_CACHE ?= $(CURDIR)/.tools/lint-cache

# $(call install,PACKAGE,VERSION) builds a tool unless that version of it is there.
install = grep -qsxF "$2" "$(BIN)/$(notdir $1).version" || \
	{ echo "go install $1@$2"; rm -f "$(BIN)/$(notdir $1)"; GOBIN="$(BIN)" go install "$1@$2" && echo "$2" >"$(BIN)/$(notdir $1).version"; }

# $(call plugin,MODULE,COMMAND) builds a generator at the version of the runtime that its output is linked with.
plugin = $(call install,$1/cmd/$2,$(shell go list -m -f '{{.Version}}' $1))

.PHONY: prebuilt-tools build compile test test-go test-sdks sdks race faults soak bench microbench fuzz release check-install lint lint-go lint-proto generate buf golangci-lint grpcurl plugins imported-protos redis oidc-provider browser real-mcp

build:
	CGO_ENABLED=0 go build -trimpath -o pdp ./cmd/pdp

# Fills the build cache for test and race. The compiler is much faster with room to spare, which tests must not inherit.
compile:
	GOGC=400 go list -export -deps -test -tags "$(TAGS)" ./... >/dev/null
	GOGC=400 go list -export -deps -test -race $(RACE_PACKAGES) >/dev/null

test: test-go test-sdks

# go mod tidy also fills the module cache for the test that counts the Go SDK's dependencies offline.
test-go: grpcurl redis sdks oidc-provider browser real-mcp
	go mod tidy -diff
	go test -tags "$(TAGS)" $(TESTFLAGS) ./...

race: redis
	go test -race $(TESTFLAGS) $(RACE_PACKAGES)

# Each of the ROUNDS is two faults, on each Redis topology. SEED chooses them.
faults: redis
	go test ./internal/faults -v -count 1 -timeout 0 -run ThroughFaults -rounds $(or $(ROUNDS),28) -seed $(or $(SEED),1)

soak: redis
	go test ./internal/faults -v -count 1 -timeout 0 -tags soak -run StayFlat -soak $(or $(SOAK),10m)

# BENCHFLAGS chooses rows and output: see `go run ./bench --help`.
bench: redis
	go run ./bench $(BENCHFLAGS)

microbench: redis
	go test -run '^$$' -bench . -benchmem ./...

# FUZZTIME is how long each target runs (30s), and FUZZ_PACKAGES narrows them.
fuzz:
	@sh tools/fuzz.sh $(FUZZ_PACKAGES)

# VERSION, TARGETS and DIST change the name, the systems and the folder.
release:
	@sh tools/release.sh

check-install:
	@sh tools/check-install.sh

lint: lint-go lint-proto

lint-go: golangci-lint
	"$(BIN)/golangci-lint" run ./...
	cd tools && "$(BIN)/golangci-lint" run --config ../.golangci.yml ./...

# A release's own buf.yaml names an ignored folder, so its protos are unpacked beside a copy of that folder.
lint-proto: buf imported-protos
	"$(BIN)/buf" lint proto
	"$(BIN)/buf" format --diff --exit-code proto
	@set -e; tag=$$(git describe --tags --abbrev=0 --match 'v[0-9]*' 2>/dev/null) || exit 0; \
	echo "buf breaking against $$tag"; \
	old=$$(mktemp -d); trap 'rm -rf "$$old"' EXIT; \
	git archive "$$tag" buf.yaml proto | tar -x -C "$$old"; \
	mkdir "$$old/.tools"; cp -R .tools/proto "$$old/.tools/"; \
	"$(BIN)/buf" breaking proto --against "$$old/proto"

generate: buf plugins imported-protos
	"$(BIN)/buf" generate

imported-protos:
	cd tools && go run ./printvalidate ../.tools/proto

# The same tools from conda-forge, which spares a machine with nothing cached minutes of compiling.
PREBUILT := buf=$(BUF_VERSION) golangci-lint=$(GOLANGCI_VERSION) grpcurl=$(GRPCURL_VERSION)
prebuilt-tools:
	micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/conda" --channel conda-forge $(subst =v,=,$(PREBUILT))
	mkdir -p "$(BIN)"
	for tool in $(PREBUILT); do \
		ln -sf "../conda/bin/$${tool%=*}" "$(BIN)/" && echo "$${tool#*=}" >"$(BIN)/$${tool%=*}.version"; done

buf:
	@$(call install,github.com/bufbuild/buf/cmd/buf,$(BUF_VERSION))

golangci-lint:
	@$(call install,github.com/golangci/golangci-lint/v2/cmd/golangci-lint,$(GOLANGCI_VERSION))

grpcurl:
	@$(call install,github.com/fullstorydev/grpcurl/cmd/grpcurl,$(GRPCURL_VERSION))

plugins:
	@$(call plugin,google.golang.org/protobuf,protoc-gen-go)
	@$(call plugin,github.com/planetscale/vtprotobuf,protoc-gen-go-vtproto)
	@$(call plugin,connectrpc.com/connect/v2,protoc-gen-connect-go)
	cd tools && GOBIN="$(BIN)" go install ./protoc-gen-go-bounds

redis:
	@sh tools/install-redis.sh

oidc-provider: $(PROVIDER)/node_modules/.package-lock.json

browser: $(AXE)/node_modules/.package-lock.json
	@sh tools/install-chromium.sh

real-mcp: $(REAL_MCP)/node_modules/.package-lock.json

$(addsuffix /node_modules/.package-lock.json,$(PROVIDER) $(AXE) $(REAL_MCP)): %/node_modules/.package-lock.json: %/package-lock.json
	cd $* && npm ci --ignore-scripts --no-audit --no-fund

# Each SDK adds its own steps to sdks, generate, lint and test-sdks.
-include clients/*/sdk.mk
