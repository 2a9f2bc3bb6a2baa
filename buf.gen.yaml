version: v2
clean: true
inputs:
  - directory: proto
plugins:
  - local: .tools/bin/protoc-gen-go
    out: gen
    opt: paths=source_relative
  - local: .tools/bin/protoc-gen-go-vtproto
    out: gen
    opt: [paths=source_relative, features=marshal+unmarshal+size]
    # Only the messages of a decision are frequent enough, and only cards are large enough, to repay generated codecs.
    # docs/performance.md says what they save.
    types:
      - pdp.v1.DecideResponse
      - pdp.v1.DecideBatchRequest
      - pdp.v1.DecideBatchResponse
      - pdp.v1.AuditRecord
      - pdp.v1.RenderCardRequest
      - pdp.v1.RenderCardResponse
  - local: .tools/bin/protoc-gen-go-bounds
    out: gen
    opt: paths=source_relative
  - local: .tools/bin/protoc-gen-connect-go
    out: gen
    opt: paths=source_relative
