# `make help` lists the targets. They need only Go and make, except where it says otherwise.
# ARGS goes to the program or the test that a target runs, and TESTFLAGS to go test.

GOLANGCI_LINT ?= golangci-lint
FUZZTIME ?= 30s
IMAGE ?= warren
SHELL_IMAGE ?= $(IMAGE)$(if $(findstring :,$(notdir $(IMAGE))),-,:)shell
DIST_TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64

# A new volume takes its mode from the image's folder. These are open, to suit whichever user the container is given.
IMAGE_VOLUMES = $(addprefix bin/image/var/,lib/warren lib/rabbitmq lib/rabbitmq/mnesia log/rabbitmq)
CONSOLE = admin/internal/console
PROVIDER = e2e/internal/identity/provider
MANIFESTS = statefulset.yaml services.yaml disruption-budget.yaml
RENDER_MANIFEST = { echo '\# Made from deploy/helm by make manifests. Put your own changes in kustomization.yaml.' && \
	helm template warren deploy/helm --show-only templates/$$file; }
UNIT_PACKAGES = $$(go list ./... | grep -v /e2e)
# The packages in which most goroutines meet.
CONCURRENT_PACKAGES = ./amqp ./amqp10 ./mqtt ./stomp ./internal/websocket ./session/... ./quorum ./quorum/internal/forward \
	./quorum/internal/replica ./quorum/internal/wal ./cluster/... ./internal/work ./bridge/...
# The tests that need more than Go are behind these build tags.
TEST_TAGS = browser,clients,deploy,links,logins

# Warren is tested as it is released, without cgo. Only the race detector needs that.
export CGO_ENABLED = $(if $(filter -race -race=true,$(TESTFLAGS) $(GOFLAGS)),1,0)

.DEFAULT_GOAL := run
# Every target with a line in the help is phony.
.PHONY: $(shell sed -n 's/^\([a-z0-9-]*\):.* \#\# .*/\1/p' $(MAKEFILE_LIST))

##@ Run and build

run: build ## Run a three-node cluster on loopback, until Ctrl-C
	@bin/warren dev $(ARGS)

build: ## Build bin/warren
	CGO_ENABLED=0 go build -trimpath -o bin/warren ./cmd/warren

image: image-root ## Build the container image, pulling no other. Needs Docker
	docker build -f Dockerfile --target prebuilt -t $(IMAGE) bin/image

image-shell: image bin/debian.tar ## Build it and the one with a shell, pulling no other. Needs Docker, Linux and mmdebstrap
	docker build -f deploy/image/shell.Dockerfile -t $(SHELL_IMAGE) \
		--build-arg WARREN=$(IMAGE) --build-arg DEBIAN=$$(docker import bin/debian.tar) deploy/image

# Delete it to get Debian's updates.
bin/debian.tar: deploy/image/packages
	mkdir -p bin
	mmdebstrap --variant=apt --include="$$(xargs <$<)" --format=tar \
		--dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' bookworm $@.new
	mv $@.new $@

image-root: ## Lay out the image's files in bin/image. For a Linux binary from elsewhere: BINARY=path
	rm -rf bin/image && mkdir -p bin/image/usr/local/bin
ifdef BINARY
	cp "$(BINARY)" bin/image/usr/local/bin/warren
else
	CGO_ENABLED=0 GOOS=linux go build -trimpath -buildvcs=auto -o bin/image/usr/local/bin/warren ./cmd/warren
endif
	for name in rabbitmqctl rabbitmq-diagnostics rabbitmq-queues rabbitmq-upgrade rabbitmq-plugins; do \
		ln -s warren bin/image/usr/local/bin/$$name; \
	done
	mkdir -p bin/image/etc $(IMAGE_VOLUMES)
	chmod -R u=rwx,go=rx bin/image
	install -m 644 deploy/image/passwd deploy/image/group bin/image/etc
	chmod 1777 $(IMAGE_VOLUMES)

dist: ## Write an archive for each platform, and their checksums, to dist. Needs tar and zip
	deploy/dist $(DIST_TARGETS)

help: ## List these targets
	@awk -F ':.* ## ' '/^##@/ { printf "\n%s\n", substr($$0, 5) } /^[a-z0-9-]+:.* ## / { printf "  %-22s%s\n", $$1, $$2 }' $(MAKEFILE_LIST)

##@ Test

test: test-unit test-e2e ## Run the unit, property and end-to-end tests

test-unit: ## Run the unit and property tests
	go test $(TESTFLAGS) $(UNIT_PACKAGES)

# One package at a time, as each runs whole clusters. Never cached: Go cannot see that these tests depend on
# the binary that they build.
test-e2e: ## Run the tests of the real binary
	go test $(TESTFLAGS) -count=1 -p 1 -timeout 30m ./e2e/...

test-race: ## Run all of test under the race detector, nodes included. Needs a C compiler
	$(MAKE) test TESTFLAGS=-race

test-race-concurrent: ## Run the most concurrent packages under the race detector. Needs a C compiler
	$(MAKE) test-unit TESTFLAGS=-race UNIT_PACKAGES='$(CONCURRENT_PACKAGES)'

# For other clients than Debian's: ARGS='-python PATH -classpath JARS -postgres FOLDER'
test-clients: e2e/clients/node/node_modules ## Run the clients of other languages through a failover, the examples of the docs, prepared messages with PostgreSQL, an Ansible playbook, and alerts in Prometheus. Needs those: see CONTRIBUTING.md
	go test $(TESTFLAGS) -tags clients -count=1 ./e2e/clients $(ARGS)

test-browser: e2e/browser/node_modules $(PROVIDER)/node_modules ## Test the console, and stomp.js through a failover. Needs Node, npm, and Chromium on PATH or in CHROMIUM
	go test $(TESTFLAGS) -tags browser -count=1 ./e2e/browser

# These tests mostly wait, for a token to run out or a source to time out, so more run at once than there are cores.
test-logins: $(PROVIDER)/node_modules ## Test logins by LDAP, OAuth 2 and HTTP. Needs Node, npm and Debian's slapd
	go test $(TESTFLAGS) -tags logins -count=1 -parallel 8 ./e2e/logins $(ARGS)

test-links: ## Test shovels, federation, a standby site and a live switch, also against RabbitMQ. Needs bash, and micromamba or RABBITMQ_PREFIX
	go test $(TESTFLAGS) -tags links -count=1 ./e2e/links $(ARGS)

test-compose: image-root bin/debian.tar ## Test the Compose files on an engine that it starts. Needs Linux, root, and what e2e/deploy/rig names
	go test -c -tags deploy -o bin/deploy.test ./e2e/deploy
	e2e/deploy/rig docker bin/deploy.test -test.v -test.timeout 20m -test.run '^TestCompose' $(ARGS)

test-kubernetes: image-root ## Test the manifests and the chart on a kubelet that it starts. Needs the same
	go test -c -tags deploy -o bin/deploy.test ./e2e/deploy
	e2e/deploy/rig kubernetes bin/deploy.test -test.v -test.timeout 40m -test.run '^TestKubernetes' $(ARGS)

##@ Test for longer

chaos: ## Hurt real clusters for five minutes, on Linux. For more: ARGS='-heavy -duration 1h'
	go run ./e2e/chaos $(ARGS)

power-cuts: ## Simulate 10,000 power cuts; faster with TMPDIR in memory. For fewer: ARGS='-power.cuts 1000'
	go test ./quorum -run '^TestPowerCutsLose' -v -timeout 3h -power.cuts 10000 $(ARGS)

fuzz: ## Run every fuzz target in turn, for FUZZTIME each
	@set -e; for package in $(UNIT_PACKAGES); do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			echo "$$package $$target"; \
			go test $$package -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME); \
		done; \
	done

##@ Measure, on Linux

# For Warren alone: ARGS='-brokers warren -only one-queue'
bench: build ## Measure Warren beside RabbitMQ and NATS JetStream. Needs bash, curl, and micromamba or RABBITMQ_PREFIX
	WARREN=$(CURDIR)/bin/warren go run ./e2e/yardstick $(ARGS)

bench-growth: build ## Compare a usual size with a far greater one. Takes 20 minutes and 15 GiB of disk
	WARREN=$(CURDIR)/bin/warren go run ./e2e/yardstick -growth $(ARGS)

bench-delayed: ## Measure the memory and the punctuality of a million delayed messages
	go test ./e2e -run '^$$' -bench '^BenchmarkDelayed$$' -benchtime 1x -timeout 20m

bench-clients: ## Measure a wide fanout, a storm of logins and a long de-duplication window. Writes 30 GiB
	go test ./e2e -run '^$$' -bench '^Benchmark(WideFanout|LoginStorm|Deduplication)$$' -benchtime 1x -timeout 30m

bench-features: ## Measure a million waiting keys, and a trace among ten million retained messages. Takes 10 GiB of disk
	go test ./e2e -run '^$$' -bench '^Benchmark(WaitingKeys|Trace)$$' -benchtime 1x -timeout 30m

bench-api: ## List 5,000 replicated queues over HTTP. For another number: ARGS='-queues 10000'
	go test ./e2e/api -run '^$$' -bench '^BenchmarkListQueues$$' -benchtime 20x -timeout 20m $(ARGS)

bench-browse: ## Fetch the last page of a queue of a million messages
	go test ./e2e/api -run '^$$' -bench '^BenchmarkBrowseFarEnd$$' -benchtime 20x -timeout 20m $(ARGS)

##@ Check and generate

# The linter's cache names files by their full paths, so findings cached by another checkout would escape their nolint marks.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/bin/lint-cache
lint: ## Run go vet and the linter on all code. Needs golangci-lint
	go vet -tags $(TEST_TAGS) ./...
	$(GOLANGCI_LINT) run --build-tags $(TEST_TAGS) ./...

lint-console: $(CONSOLE)/node_modules ## Check the console's scripts and their types. Needs Node and npm
	cd $(CONSOLE) && npm run --silent lint

lint-chart: ## Check the chart, and that deploy/kubernetes is what it gives. Needs helm
	helm lint --strict deploy/helm
	helm lint --strict deploy/helm --values e2e/deploy/testdata/chart-values.yaml
	@for file in $(MANIFESTS); do \
		$(RENDER_MANIFEST) | diff -uB deploy/kubernetes/$$file - || { echo "change deploy/helm, and run make manifests"; exit 1; }; \
	done

manifests: ## Rewrite deploy/kubernetes from the chart's defaults. Needs helm
	@set -e; for file in $(MANIFESTS); do \
		text=$$($(RENDER_MANIFEST)); \
		printf '%s\n' "$$text" >deploy/kubernetes/$$file; \
	done

generate: ## Rewrite the *.pb.go files. Needs protoc, protoc-gen-go and protoc-gen-go-grpc
	protoc --go_out=. --go_opt=paths=source_relative --go-grpc_out=. --go-grpc_opt=paths=source_relative \
		$$(git ls-files '*.proto')
	go generate ./...

console-libraries: $(CONSOLE)/node_modules ## Bundle the libraries that the console pins. Needs Node and npm
	cd $(CONSOLE) && node bundle.js

screenshots: e2e/browser/node_modules ## Picture every page of a running `warren dev --demo`. Needs Chromium and pngquant
	node e2e/browser/screenshots.js $(ARGS)

$(CONSOLE)/node_modules $(PROVIDER)/node_modules e2e/browser/node_modules e2e/clients/node/node_modules: %/node_modules: %/package-lock.json
	cd $* && npm ci --ignore-scripts --no-audit --no-fund
