version: "2"

run:
  build-tags: [grpcnotrace, realnode, release, gitops]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errchkjson
    - errorlint
    - exhaustive
    - gocognit
    - gocritic
    - lll
    - misspell
    - nilerr
    - nolintlint
    - predeclared
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 35
    lll:
      line-length: 120
      tab-width: 4
    misspell:
      ignore-rules: [creater] # a field of k8s.io/apiserver
    nolintlint:
      require-explanation: true
      require-specific: true

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
