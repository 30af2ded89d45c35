# Everything here needs only Go and make, except where a target says otherwise.

GOLANGCI_LINT ?= golangci-lint
FUZZTIME ?= 30s

# The race detector needs cgo, and so a C compiler.
RACE = $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: run build test test-unit test-e2e lint bench bench-delayed generate fuzz

# A three-node cluster on loopback, until Ctrl-C.
run: build
	@bin/warren dev $(ARGS)

build:
	CGO_ENABLED=0 go build -trimpath -o bin/warren ./cmd/warren

test: test-unit test-e2e

test-unit:
	go test $(RACE) $$(go list ./... | grep -v /e2e)

# One package at a time, as each runs whole clusters. Never cached: Go cannot
# see that these tests depend on the binary that they build.
test-e2e:
	go test $(RACE) -count=1 -p 1 -timeout 20m ./e2e/...

# Needs golangci-lint.
lint:
	go vet ./...
	$(GOLANGCI_LINT) run ./...

# Warren beside RabbitMQ, on Linux. Needs bash, curl, and micromamba or RABBITMQ_PREFIX.
# For Warren alone: make bench ARGS='-brokers warren -only one-queue'
bench: build
	WARREN=$(CURDIR)/bin/warren go run ./e2e/yardstick $(ARGS)

# The memory and the punctuality of a million delayed messages, on Linux.
bench-delayed:
	go test ./e2e -run '^$$' -bench '^BenchmarkDelayed$$' -benchtime 1x -timeout 20m

# Faults on real clusters, on Linux. For an hour: make chaos ARGS='-duration 1h'
.PHONY: chaos
chaos:
	go run ./e2e/chaos $(ARGS)

# Lists of 5,000 replicated queues over HTTP, on three nodes. For another number: ARGS='-queues 10000'
.PHONY: bench-api
bench-api:
	go test ./e2e/api -run '^$$' -bench '^BenchmarkListQueues$$' -benchtime 20x -timeout 20m $(ARGS)

# Ten thousand simulated power cuts. It goes faster with TMPDIR in memory.
.PHONY: power-cuts
power-cuts:
	go test ./quorum -run '^TestPowerCutsLose' -v -timeout 3h -power.cuts 10000 $(ARGS)

# Needs protoc, protoc-gen-go and protoc-gen-go-grpc.
generate:
	protoc --go_out=. --go_opt=paths=source_relative --go-grpc_out=. --go-grpc_opt=paths=source_relative \
		$$(git ls-files '*.proto')
	go generate ./...

# Every fuzz target in turn, for FUZZTIME each.
fuzz:
	@set -e; for package in $$(go list ./... | grep -v /e2e); do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			echo "$$package $$target"; \
			go test $$package -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME); \
		done; \
	done
