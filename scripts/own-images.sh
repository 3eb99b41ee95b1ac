# shellcheck shell=bash
# Sourced by the tests that build images. Each is tagged beneath $name, and is removed on exit once it is in $made.
[ "$(id -u)" = 0 ] || {
  echo "A privileged container is root's. Run this as root." >&2
  exit 1
}
name=localhost/jern-runner-test-$$
made=()
remove_images() { [ ${#made[@]} = 0 ] || scripts/container rmi "${made[@]}" >/dev/null; }
trap remove_images EXIT

# Sets $base to JERN_BASE_IMAGE, or else to an image that is made with mmdebstrap.
choose_base() {
  base=${JERN_BASE_IMAGE:-$name:base}
  [ -z "${JERN_BASE_IMAGE:-}" ] || return 0
  scripts/build-base-image "$base"
  made+=("$base")
}
