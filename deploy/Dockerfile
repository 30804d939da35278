# From the project's root: docker build -f deploy/Dockerfile -t YOUR-IMAGE .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make build

# BusyBox is the shell of the nightly script.
FROM busybox:1.37
COPY --from=build /src/bin/etcd-forensics /src/deploy/etcd-forensics-nightly /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["etcd-forensics"]
