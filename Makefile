# Test tools live outside the source tree, and are shared between checkouts.
export JERN_TEST_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/jern-runner-tools
# This exists only where the machine's own Node.js is too old.
export PATH := $(JERN_TEST_TOOLS)/node/bin:$(PATH)

# Each test makes a network namespace, which an ordinary user may do only within a user namespace.
AS_OWNER := $(if $(filter 0,$(shell id -u)),,unshare --user --map-root-user)

.PHONY: demo test test-layers test-managers test-delivery lint semver schemas prices dist bench test-dist test-container test-fleet test-model test-kernels
.PHONY: soak fuzz test-fresh

demo:
	@scripts/install-packages demo
	cargo run --locked -- demo

test:
	@scripts/install-packages test
	@scripts/install-test-tools
	cargo test --locked --workspace --no-run
	$(AS_OWNER) cargo test --locked --workspace --no-fail-fast -- --test-threads 3 --skip ::slow::

# The integration tests again, with layers for even the smallest repository.
test-layers:
	@scripts/install-packages test
	@scripts/install-test-tools
	cargo test --locked --workspace --no-run
	JERN_LAYERS=always $(AS_OWNER) cargo test --locked --workspace --test integration -- --test-threads 3 --skip ::slow::

test-managers:
	@scripts/install-packages test
	@scripts/install-packages managers
	@scripts/install-test-tools slow
	cargo test --locked --workspace --no-run
	$(AS_OWNER) cargo test --locked --workspace --test integration -- --test-threads 2 projects::slow proof::slow

test-delivery:
	@scripts/install-packages test
	@scripts/install-test-tools
	cargo test --locked --workspace --no-run
	$(AS_OWNER) cargo test --locked --workspace --test integration -- --test-threads 4 ::slow:: --skip projects:: --skip proof:: --skip soak::

soak:
	@scripts/install-packages test
	cargo test --locked --workspace --no-run
	$(AS_OWNER) cargo test --locked --workspace --test integration -- --test-threads 1 --nocapture soak::

# ONLY chooses among fuzz/targets, as in `make fuzz ONLY="patch json" FUZZ_SECONDS=600`.
fuzz:
	scripts/fuzz $(ONLY)

lint:
	@scripts/install-packages test
	@scripts/install-test-tools
	scripts/lint
	@# `cargo fmt` does not see the modules that a macro declares, or what is outside the workspace.
	rustfmt --edition 2024 --check mcp/src/tools/*.rs runner/evidence/src/sections/*.rs runner/src/presets/*.rs runner/src/forge/*/*.rs
	rustfmt --edition 2024 --check fuzz/targets/*.rs

schemas:
	cargo build --locked
	for format in spec baseline receipt; do cargo run --quiet -- schema $$format >docs/schemas/$$format.json || exit; done

prices:
	scripts/refresh-prices

# ONLY chooses among the groups, as in `make bench ONLY="start shell"`.
bench:
	@bench/run $(ONLY)

# KERNELS and ONLY choose, as in `make test-kernels KERNELS=6.1 ONLY=bounds::`.
test-kernels:
	scripts/test-kernels $(ONLY)

semver dist test-dist test-container test-fleet test-model test-fresh:
	scripts/$@
