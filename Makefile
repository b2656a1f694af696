# One set of build flags for every target, so that they share the build cache.
export CGO_ENABLED := 0
export GOFLAGS := $(GOFLAGS) -trimpath

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)

.PHONY: build demo test test-node bench soak fuzz lint generate image deploy clean

build:
	go build -ldflags '-X main.version=$(VERSION)' -o bin/metrics-server ./cmd/metrics-server

demo:
	@go run ./test/demo $(if $(KEEP),-keep)

# The race detector needs cgo; the server does not.
test:
	CGO_ENABLED=1 go test -race -timeout 25m ./...

test-node:
	go test -tags realnode -count=1 -timeout 20m -v ./test/node

bench:
	go run ./test/bench $(if $(PEER),-peer '$(PEER)') $(ARGS)

soak:
	go run ./test/soak $(ARGS)

image:
	go run ./tools/image -version '$(VERSION)' $(if $(IMAGE),-push '$(IMAGE)') $(ARGS)

deploy:
	@IMAGE='$(IMAGE)' VARIANT='$(VARIANT)' tools/deploy.sh

clean:
	rm -rf bin dist
