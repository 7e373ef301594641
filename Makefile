ARCH ?= amd64
RUN ?=

LINT_VERSION := v2.12.2
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/kubekiln
LINT := $(CACHE)/tools/golangci-lint-$(LINT_VERSION)/golangci-lint

# The same settings as the lab's builds, so that all of them share Go's build cache.
export CGO_ENABLED := 0
export GOFLAGS += -trimpath
# Debian omits the directories of mkfs, sgdisk and similar tools from a non-root user's PATH.
export PATH := $(PATH):/usr/sbin:/sbin

# The file and container tiers mount filesystems and create namespaces, which needs root.
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env env "PATH=$(PATH)")

.PHONY: bench build deps lab lint test e2e demo dist

build:
	go build -ldflags='-s -w' -o bin/ ./cmd/...

deps:
	@.ci/install

lab: deps
	@testdata/lab/build.sh $(ARCH)

$(LINT): | deps
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

lint: $(LINT)
	go vet -tags bench,e2e,lab ./...
	$(LINT) run

test: lint lab
	$(AS_ROOT) go test -tags lab -timeout 30m ./...
	$(AS_ROOT) go test -tags e2e -count 1 -timeout 40m -run '^Test(HA|Restore|Approval|Rollout|Boot)$$' ./internal/test/e2e

e2e: lab
	$(AS_ROOT) go test -tags e2e -count 1 -timeout 6h -v $(if $(RUN),-run '^Test$(RUN)$$') -p 1 \
		$(if $(filter-out EtcdSequences,$(RUN)),,./internal/node/etcdmember) ./internal/test/e2e

bench: lab
	@mkdir -p bin && rm -f bin/bench.txt
	$(AS_ROOT) go test -tags bench,e2e -p 1 -count 1 -timeout 6h -v -run '^TestBench$(if $(RUN),$(RUN)$$)' ./internal/test/bench ./internal/test/e2e
	@cat bin/bench.txt

demo: deps build
	examples/demo/run.sh "$$(testdata/lab/build.sh)"

dist:
	.ci/dist
