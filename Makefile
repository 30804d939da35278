PREFIX  ?= $(HOME)/.local
VERSION ?= $(shell git describe --tags --exact-match 2>/dev/null || echo devel)
COMMIT  := $(shell git rev-parse HEAD 2>/dev/null)
BUILD   := CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$(VERSION) -X main.commit=$(COMMIT)"
TOOL    := bin/etcd-forensics
LINTER  := bin/golangci-lint-v2.15.0
# Benchmark workloads and etcd binaries are kept here between runs.
CACHE   ?= $(CURDIR)/.cache

.PHONY: build demo test race lint install dist soak plans fuzz damage bench generate kube-table

build:
	@$(BUILD) -o $(TOOL) ./cmd/etcd-forensics

# The incident is a divergence, for which the tool exits 1.
demo: build
	@$(TOOL) compare --limit 3 fixtures/data/kubernetes-lost-write.tar.zst; test $$? -eq 1

test:
	go test ./...

race:
	go test -race -timeout 30m ./...

$(LINTER):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
	mv bin/golangci-lint $@

lint: $(LINTER)
	go build ./...
	go vet ./...
	$(LINTER) run ./...
	cd internal/kube/gen && go vet ./... && ../../../$(LINTER) run ./...

SHARE := $(DESTDIR)$(PREFIX)/share
install: build
	mkdir -p "$(DESTDIR)$(PREFIX)/bin" "$(SHARE)/man/man1" "$(SHARE)/bash-completion/completions" \
		"$(SHARE)/zsh/site-functions" "$(SHARE)/fish/vendor_completions.d"
	install -m 755 $(TOOL) "$(DESTDIR)$(PREFIX)/bin/"
	$(TOOL) man > "$(SHARE)/man/man1/etcd-forensics.1"
	$(TOOL) completion bash > "$(SHARE)/bash-completion/completions/etcd-forensics"
	$(TOOL) completion zsh > "$(SHARE)/zsh/site-functions/_etcd-forensics"
	$(TOOL) completion fish > "$(SHARE)/fish/vendor_completions.d/etcd-forensics.fish"

PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64
dist: build
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		name=etcd-forensics-$(VERSION)-$$platform; mkdir -p dist/$$name/completions; \
		GOOS=$${platform%-*} GOARCH=$${platform#*-} $(BUILD) -o dist/$$name/ ./cmd/etcd-forensics; \
		cp -R README.md docs dist/$$name; $(TOOL) man > dist/$$name/etcd-forensics.1; \
		for shell in bash zsh fish; do $(TOOL) completion $$shell > dist/$$name/completions/etcd-forensics.$$shell; done; \
		tar -C dist -czf dist/$$name.tar.gz $$name; rm -r dist/$$name; \
	done
	cd dist && (sha256sum *.tar.gz 2>/dev/null || shasum -a 256 *.tar.gz) > SHA256SUMS

$(CACHE)/etcd-%:
	fixtures/get-etcd $* $(CACHE)

SOAK_ETCD := $(addprefix $(CACHE)/etcd-,3.4.16 3.5.37 3.6.18 3.7.5)
# Runs for each release, with mostly whole logs and aged. SOAK takes more flags, such as -keep FOLDER.
RUNS      ?= 12
AGED_RUNS ?= 36
soak: $(SOAK_ETCD)
	go test ./compare -run RealEtcd -v -timeout 2h -parallel 4 -runs $(RUNS) -aged-runs $(AGED_RUNS) \
		-etcd $$(echo $(SOAK_ETCD) | tr ' ' ,) $(SOAK)

# The first is a 3.5, whose snapshots the early 3.6 releases restore. PLANS takes more flags, such as -run PATTERN.
PLAN_RELEASES ?= 3.5.37 3.6.18 3.7.5
EARLY_36      := 3.6.0 3.6.4
$(CACHE)/etcdctl-%:
	fixtures/get-etcd $* $(CACHE)

plans: $(addprefix $(CACHE)/etcdctl-,$(PLAN_RELEASES) $(EARLY_36))
	go test ./cmd/etcd-forensics -run '^TestPlans' -v -timeout 1h -parallel 4 -binaries $(CACHE) \
		-plan-releases $$(echo $(PLAN_RELEASES) | tr ' ' ,) -early-3.6 $$(echo $(EARLY_36) | tr ' ' ,) $(PLANS)

# Starts on the files of each release. STARTS_FLAGS takes more flags, such as -seed N or -keep FOLDER.
STARTS ?= 125
.PHONY: starts
starts: $(SOAK_ETCD)
	go test ./internal/proof/startup -run RealStarts -v -timeout 2h -parallel 2 -starts $(STARTS) \
		-etcd $$(echo $(SOAK_ETCD) | tr ' ' ,) $(STARTS_FLAGS)

# Deletes a namespace on real Kubernetes and creates it again. UNDELETE takes more flags, such as -keep-story FOLDER.
KUBERNETES := $(CACHE)/conda-kubernetes
$(KUBERNETES):
	micromamba create --quiet --yes --prefix $@ --channel conda-forge kubernetes-server=1.34 kubernetes-client=1.34

.PHONY: undelete
undelete: $(KUBERNETES)
	go test ./cmd/etcd-forensics -run NamespaceComesBack -v -count 1 -kubernetes $(KUBERNETES)/bin $(UNDELETE)

FUZZTIME ?= 5m
# Shrinking each new input would otherwise take most of the time.
FUZZ     := -run - -fuzztime $(FUZZTIME) -fuzzminimizetime 10x -fuzz
fuzz:
	go test ./bolt $(FUZZ) FuzzPages
	go test ./wal $(FUZZ) FuzzFrames
	go test ./snap $(FUZZ) FuzzSnap
	go test ./internal/etcd/model $(FUZZ) FuzzPayload
	go test ./internal/testimony $(FUZZ) FuzzLogs
	go test ./internal/kube/encryption $(FUZZ) FuzzConfigAndValue
	go test ./internal/kube $(FUZZ) FuzzStampsAndManifest
	go test ./internal/clock $(FUZZ) FuzzTime
	go test ./internal/gardener $(FUZZ) FuzzDelta

damage:
	go test -c -o bin/damage.test ./cmd/etcd-forensics
	cd cmd/etcd-forensics && ulimit -d 1048576 && ../../bin/damage.test -test.run RandomDamage -test.v -test.timeout 1h -damages 10000

KEYS  ?= 600000
SHAPE ?= kubernetes
VALUE ?= 0
COLD  ?= false
bench: build $(CACHE)/etcd-3.6.18
	go run ./fixtures/bench -tool $(TOOL) -etcd $(CACHE)/etcd-3.6.18 -etcdutl $(CACHE)/etcdutl-3.6.18 -cache $(CACHE) \
		-keys $(KEYS) -shape $(SHAPE) -value $(VALUE) -cold=$(COLD)

# Awkward input at one and ten times its size. SCALING picks some, such as Crowds/waiters.
.PHONY: scaling
scaling:
	go test ./cmd/etcd-forensics -run - -bench 'Scaling$(SCALING)' -benchtime 1x -timeout 30m

# Rewrites the docs, schemas and expected outputs that tests keep true.
generate:
	go test ./cmd/etcd-forensics -run 'Docs|Schemas|Scripts|OwnSteps|StoredStory' -update

kube-table:
	cd internal/kube/gen && go run . ../table.json.gz
