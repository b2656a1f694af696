# One set of build flags for every target, so that they share the build cache.
# grpcnotrace drops gRPC's HTML debug page, whose templates switch off the linker's
# removal of dead code: the server is a third smaller without it.
export CGO_ENABLED := 0
export GOFLAGS := $(GOFLAGS) -trimpath -tags=grpcnotrace

# The Go tools finish a sixth sooner if they collect garbage less often. Tests must not inherit this.
HASTE = GOGC=300

# The tag, or else the chart's appVersion and the commit.
VERSION ?= $(shell git describe --tags --dirty 2>/dev/null || \
	echo v$$(sed -n 's/^appVersion: //p' charts/metrics-server/Chart.yaml)$$(git describe --always --dirty 2>/dev/null | sed 's/^/+/'))

.PHONY: build demo test test-race test-build test-fast test-node test-release test-gitops test-cgroup2
.PHONY: kubelet-cost hpa-delay accuracy bench soak compare fuzz lint generate image release publish vulncheck deploy clean

build:
	go build -ldflags '-X main.version=$(VERSION)' -o bin/metrics-server ./cmd/metrics-server
	go build -ldflags '-X main.version=$(VERSION)' -o bin/kubectl-usage ./cmd/kubectl-usage

demo:
	@go run ./hack/demo $(if $(KEEP),-keep)

# No result is reused: go test cannot see the server, chart and scripts that tests run as processes.
# lint does the vetting.
TEST_FLAGS = -vet=off -count=1 -parallel 12 -timeout 25m
# The two packages that take longest start first, so that the others run beside them.
test:
	$(HASTE) go list -export -test -deps ./... >/dev/null
	@echo "The first result takes about five minutes. For quick results, run make test-fast."
	go test $(TEST_FLAGS) ./test/install ./test/e2e ./...

# The race detector needs a C compiler, and a second build of everything. That takes half as long
# without debug data, and without inlining in dependencies.
RACE_FLAGS = '-gcflags=all=-dwarf=false -l' -gcflags=std=-dwarf=false -gcflags=work=-dwarf=false
RACE = CGO_ENABLED=1 GOFLAGS="$(GOFLAGS) $(RACE_FLAGS)"
# The end-to-end tests take longest, so they start first.
RACE_PACKAGES = ./test/e2e ./cmd/... ./pkg/... ./internal/...
test-race: test-build
	$(RACE) go test -race $(TEST_FLAGS) $(RACE_PACKAGES)

# Compiles what test-race needs, and links nothing.
test-build:
	$(RACE) $(HASTE) go list -race -export -test -deps $(RACE_PACKAGES) >/dev/null

# The tests that need no cluster. Most of their time is waiting, so many run at once.
test-fast:
	go test -vet=off -parallel 32 ./pkg/... ./internal/... ./test/rules

test-node test-cgroup2 kubelet-cost hpa-delay:
	TEST_NODE_TARGET=$@ go test -vet=off -tags grpcnotrace,realnode -count=1 -timeout 30m -v $(if $(RUN),-run '$(RUN)') ./test/node

test-release:
	go test -vet=off -tags grpcnotrace,release -count=1 -timeout 30m ./hack/release

test-gitops:
	go test -vet=off -tags grpcnotrace,gitops -count=1 -parallel 4 -timeout 90m -v -run 'TestGitOps$(RUN)' ./test/install

accuracy:
	go test -vet=off -count=1 -v -run 'TestAccuracy|Recorded' ./pkg/scraper ./pkg/storage

bench:
	go run ./hack/bench $(if $(PEER),-peer '$(PEER)') $(ARGS)

soak:
	go run ./hack/soak $(ARGS)

compare:
	go run ./hack/compare -peer '$(PEER)' $(ARGS)

FUZZTIME ?= 1m
# Shrinking each new input, some as large as a recording, would take most of the time.
FUZZ = go test -run '^$$' -fuzztime $(FUZZTIME) -fuzzminimizetime 0 -fuzz
fuzz:
	$(FUZZ) FuzzSummary ./internal/mainpath/decode
	$(FUZZ) FuzzResource ./internal/mainpath/decode
	$(FUZZ) FuzzPodList ./internal/mainpath/inventory

# golangci-lint caches findings by a file's content, but with its absolute path. In a cache that
# checkouts share, findings point into another one, and lose their exclusions once it is gone.
lint: export GOLANGCI_LINT_CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/metrics-server-test/lint$(CURDIR)
lint:
	go mod tidy -diff
	$(HASTE) go build ./...
	$(HASTE) go vet -tags grpcnotrace,realnode,release,gitops ./...
	$(HASTE) golangci-lint run

generate:
	go generate ./internal/operation/openapi
	go test ./pkg/server -run TestTheFlagReferenceIsCurrent -update
	go test ./test/install -run TestTheChartsREADMEIsCurrent -update

ARCH ?= amd64,arm64

# Beside deploy, ARGS holds the server's flags. Some machines export an ARCH of their own.
image:
	go run ./hack/image -version '$(VERSION)' $(if $(IMAGE),-push '$(IMAGE)') \
		$(if $(filter command line,$(origin ARCH)),-arch '$(ARCH)') $(if $(filter deploy,$(MAKECMDGOALS)),,$(ARGS))

release:
	@VERSION='$(VERSION)' ARCH='$(ARCH)' REPOSITORY='$(REPOSITORY)' hack/release/release.sh

publish:
	@VERSION='$(VERSION)' ARCH='$(ARCH)' REPOSITORY='$(REPOSITORY)' hack/release/release.sh publish

vulncheck:
	go run golang.org/x/vuln/cmd/govulncheck@v1.10.0 ./cmd/...

deploy:
	@IMAGE='$(IMAGE)' VARIANT='$(VARIANT)' go run ./tools/deploy

clean:
	rm -rf bin dist
