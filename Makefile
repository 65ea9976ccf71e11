# Each target installs what it needs: system packages if they are missing,
# checkers under .cache, and gVisor and the images in CUBBY_ASSETS.

GOLANGCI_LINT := .cache/golangci-lint-2.15.0/golangci-lint
VENV := .cache/venv

# The default home's, which the homes of the tests and the benchmark then share.
export CUBBY_ASSETS ?= $(or $(CUBBY_HOME),$(or $(XDG_DATA_HOME),$(HOME)/.local/share)/cubby)/assets

.PHONY: build demo test lint bench setup

build:
	@dev/require go gcc
	go build -o bin/cubby ./cmd/cubby

demo: build
	@dev/require perl
	bin/cubby setup
	CUBBY=bin/cubby examples/demo.sh out

setup: build
	@dev/require perl
	bin/cubby setup --all

# One package at a time: the sandboxes in the tests have deadlines to meet. No caching:
# Go cannot see that they build and run the binary.
test: setup
	@dev/require python3 npm unshare
	go test -count 1 -p 1 -timeout 20m $(TESTFLAGS) ./...

lint: $(GOLANGCI_LINT) $(VENV)/installed
	go vet ./...
	$(GOLANGCI_LINT) run
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

bench: setup $(VENV)/installed
	$(VENV)/bin/python bench/main.py bin/cubby $(BENCHFLAGS)

$(GOLANGCI_LINT):
	GOBIN=$(abspath $(@D)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

$(VENV)/installed: dev/requirements.lock
	@dev/require python3
	python3 -m venv --clear $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --require-hashes --requirement $<
	touch $@
