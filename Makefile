# Everything here needs only Go and make, except where a target says otherwise.

GOLANGCI_LINT ?= golangci-lint
FUZZTIME ?= 30s
# The tests that need more than Go are behind these build tags.
TEST_TAGS = browser,clients,deploy
# Warren is tested as it is released, without cgo. Only the race detector needs that.
export CGO_ENABLED = $(if $(filter -race -race=true,$(TESTFLAGS) $(GOFLAGS)),1,0)

.PHONY: run build test test-unit test-e2e test-race lint bench bench-growth bench-api bench-delayed chaos power-cuts generate fuzz

# A three-node cluster on loopback, until Ctrl-C.
run: build
	@bin/warren dev $(ARGS)

build:
	CGO_ENABLED=0 go build -trimpath -o bin/warren ./cmd/warren

test: test-unit test-e2e

test-unit:
	go test $(TESTFLAGS) $$(go list ./... | grep -v /e2e)

# One package at a time, as each runs whole clusters. Never cached: Go cannot
# see that these tests depend on the binary that they build.
test-e2e:
	go test $(TESTFLAGS) -count=1 -p 1 -timeout 30m ./e2e/...

# The same under the race detector, nodes included. It needs a C compiler, and takes several times as long.
test-race:
	$(MAKE) test TESTFLAGS=-race

# Needs golangci-lint.
lint:
	go vet -tags $(TEST_TAGS) ./...
	$(GOLANGCI_LINT) run --build-tags $(TEST_TAGS) ./...

# Warren beside RabbitMQ, on Linux. Needs bash, curl, and micromamba or RABBITMQ_PREFIX.
# For Warren alone: make bench ARGS='-brokers warren -only one-queue'
bench: build
	WARREN=$(CURDIR)/bin/warren go run ./e2e/yardstick $(ARGS)

# Warren at a usual size beside Warren at a far greater one, on Linux. It takes 20 minutes and 15 GiB of disk.
bench-growth: build
	WARREN=$(CURDIR)/bin/warren go run ./e2e/yardstick -growth $(ARGS)

# The memory and the punctuality of a million delayed messages, on Linux.
bench-delayed:
	go test ./e2e -run '^$$' -bench '^BenchmarkDelayed$$' -benchtime 1x -timeout 20m

# Faults on real clusters, on Linux. For an hour: make chaos ARGS='-duration 1h'
chaos:
	go run ./e2e/chaos $(ARGS)

# Lists of 5,000 replicated queues over HTTP, on three nodes. For another number: ARGS='-queues 10000'
bench-api:
	go test ./e2e/api -run '^$$' -bench '^BenchmarkListQueues$$' -benchtime 20x -timeout 20m $(ARGS)

# The last page of a million-message queue, on three nodes.
.PHONY: bench-browse
bench-browse:
	go test ./e2e/api -run '^$$' -bench '^BenchmarkBrowseFarEnd$$' -benchtime 20x -timeout 20m $(ARGS)

# Ten thousand simulated power cuts. It goes faster with TMPDIR in memory.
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

.PHONY: test-clients

# Stock clients of other languages. Needs Node and npm, a JDK, and Debian's python3-pika, python3-celery and
# librabbitmq-client-java. For others than Debian's: ARGS='-python PATH -classpath JARS'
test-clients: e2e/clients/node/node_modules
	go test $(TESTFLAGS) -tags clients -count=1 ./e2e/clients $(ARGS)

e2e/clients/node/node_modules: e2e/clients/node/package-lock.json
	cd e2e/clients/node && npm ci --no-audit --no-fund

IMAGE ?= warren
DIST_TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64

.PHONY: image image-root dist test-compose test-kubernetes

# The container image, with no other image pulled. Needs Docker. For a Linux binary from elsewhere: BINARY=path
image: image-root
	docker build -f Dockerfile --target prebuilt -t $(IMAGE) bin/image

image-root:
	rm -rf bin/image && mkdir -p bin/image/usr/local/bin
ifdef BINARY
	cp "$(BINARY)" bin/image/usr/local/bin/warren
else
	CGO_ENABLED=0 GOOS=linux go build -trimpath -buildvcs=auto -o bin/image/usr/local/bin/warren ./cmd/warren
endif
	for name in rabbitmqctl rabbitmq-diagnostics rabbitmq-queues rabbitmq-upgrade rabbitmq-plugins; do \
		ln -s warren bin/image/usr/local/bin/$$name; \
	done
	chmod -R u=rwx,go=rx bin/image

# An archive for each target, and their checksums, in dist. Needs tar and zip.
dist:
	deploy/dist $(DIST_TARGETS)

# The files in deploy, on a Docker engine or a Kubernetes node that is started for the test. Needs Linux,
# root, and the programs that e2e/deploy/rig names.
test-compose: image-root
	go test -c -tags deploy -o bin/deploy.test ./e2e/deploy
	e2e/deploy/rig docker bin/deploy.test -test.v -test.timeout 20m -test.run '^TestCompose' $(ARGS)

test-kubernetes: image-root
	go test -c -tags deploy -o bin/deploy.test ./e2e/deploy
	e2e/deploy/rig kubernetes bin/deploy.test -test.v -test.timeout 40m -test.run '^TestKubernetes' $(ARGS)

.PHONY: lint-console console-libraries test-browser screenshots

# The targets below need Node and npm. The last two also need Chromium, on PATH or in CHROMIUM.
CONSOLE = admin/internal/console

lint-console: $(CONSOLE)/node_modules
	cd $(CONSOLE) && npm run --silent lint

# Bundles the libraries that the console's package.json pins into its assets/third_party.
console-libraries: $(CONSOLE)/node_modules
	cd $(CONSOLE) && node bundle.js

test-browser: e2e/browser/node_modules
	go test $(TESTFLAGS) -tags browser -count=1 ./e2e/browser

# Every page of a running `warren dev --demo` into bin/screenshots, and some into docs/images. Needs pngquant.
screenshots: e2e/browser/node_modules
	node e2e/browser/screenshots.js $(ARGS)

$(CONSOLE)/node_modules e2e/browser/node_modules: %/node_modules: %/package-lock.json
	cd $* && npm ci --ignore-scripts --no-audit --no-fund
