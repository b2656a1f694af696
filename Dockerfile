# For those who build with a container engine; `make image` needs none.
#   docker build --build-arg VERSION=v1.0.0 --tag registry.example.com/metrics-server:v1.0.0 .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath -buildvcs=false -tags grpcnotrace \
      -ldflags "-s -w -buildid= -X main.version=$VERSION" -o /image/metrics-server ./cmd/metrics-server \
    && mkdir -m 1777 /image/tmp

FROM scratch
COPY --from=build /image/ /
USER 1000:1000
ENTRYPOINT ["/metrics-server"]
