# shellcheck shell=bash
# The functions that the package managers' steps use. It is read inside a sandbox, never outside.

own=~/.local/share/jern-runner

# Ends the project's steps. The receipt quotes the end of the output.
fail() {
  echo "$1" >&2
  exit 1
}

# Puts a sentence on the receipt, and keeps this result out of the cache.
warn() {
  mkdir -p "$own" && echo "$1" | tee -a "$own/warnings" >&2
}

# Lets a step change a file. `put_back` restores the very same file, so the cache sees no change.
set_aside() {
  local file
  for file; do
    [ -e "$file" ] || continue
    mv "$file" "$file.set-aside" && cp "$file.set-aside" "$file" && chmod u+w "$file" || return
    printf '%s\0' "$(realpath --no-symlinks "$file")" >>/tmp/set-aside
  done
}

put_back() {
  local file
  [ -e /tmp/set-aside ] || return 0
  while IFS= read -r -d '' file; do mv -f "$file.set-aside" "$file"; done </tmp/set-aside
  rm /tmp/set-aside
}

list_files() {
  find /workspace -path /workspace/.git -prune -o -print0 | LC_ALL=C sort -z
}

# Between these two, a tool may build in the work tree. What it made is removed, so it is never cached.
note_files() {
  list_files >/tmp/files-before
}

remove_new_files() {
  list_files | LC_ALL=C comm -z -13 /tmp/files-before - | xargs -0 rm -rf --
}

# --- Getting tools. Each goes into the folder $own/NAME, beside a file that holds its version.

# get_from_npm NAME PROGRAM PACKAGE...: takes the first of the packages that the registry has.
get_from_npm() {
  local folder=$own/$1 program=$2 package
  shift 2
  mkdir -p "$folder" || return
  for package; do
    # Some of these fetch their own program in a script, which npm runs only by name.
    echo "{\"allowScripts\": {\"${package%@*}\": true}}" >"$folder/package.json"
    if npm install --prefix "$folder" --no-package-lock --no-save --loglevel=error "$package"; then
      # The program itself may need a Node.js that is not on PATH yet.
      ln -s node_modules/.bin "$folder/bin" && [ -x "$folder/bin/$program" ] &&
        node --print 'require(process.argv[1]).version' "$folder/node_modules/${package%@*}/package.json" >"$folder/version"
      return
    fi
  done
  return 1
}

# get_from_pypi NAME PROGRAM REQUIREMENT...: likewise.
get_from_pypi() {
  local folder=$own/$1 program=$2 requirement
  shift 2
  (cd / && make_venv "$folder") || return
  for requirement; do
    if "$folder/bin/pip" install --quiet "$requirement"; then
      (cd / && "$folder/bin/$program" --version >"$folder/version")
      return
    fi
  done
  return 1
}

# --- Python

# From the interpreter itself: a link to a shim could not be cached.
make_venv() {
  "$(python3 -c 'import os, sys; print(os.path.realpath(sys.executable))')" -m venv "$1" || return
  # An old Python brings a pip that cannot install from a pyproject.toml in editable form.
  case $(echo "$1"/lib/*/site-packages/pip-*.dist-info) in
  */pip-?.* | */pip-1?.* | */pip-2[01].*) "$1/bin/pip" install --quiet --upgrade pip ;;
  esac
}

local_packages() {
  python -B ~/.config/jern-runner/local_packages.py "$@"
}

# local_packages_in PREFIX COMMAND: for a virtual environment, or for ~/.local, which `pip --user` fills.
local_packages_in() {
  local python=$1/bin/python
  [ "$1" != ~/.local ] || python=python3
  "$python" -B ~/.config/jern-runner/local_packages.py "$2"
}

# After the operator's own setup command, so that building the project again needs no network.
stock_build_tools() {
  local packages
  find ~ /workspace -name node_modules -prune -o -path "$own" -prune -o -name site-packages -prune -print0 |
    while IFS= read -r -d '' packages; do
      local_packages_in "${packages%/lib*/python*}" stock </dev/null || true
    done
  return 0
}

# Poetry has no setting for a mirror, only sources. Locking again keeps every version.
poetry_use_mirror() {
  [ -n "${POETRY_PYPI_MIRROR_URL-}" ] || return 0
  set_aside pyproject.toml poetry.lock &&
    poetry source add --priority=primary machine-mirror "$POETRY_PYPI_MIRROR_URL" || return
  if poetry lock --help | grep -q -e --no-update; then poetry lock --no-update; else poetry lock; fi
}

# --- Node.js

# node-gyp would download the headers that came with Node.js, from a host that setup may not reach.
use_node_headers() {
  local prefix
  prefix=$(node --print 'path.resolve(process.execPath, "../..")') || return
  [ ! -d "$prefix/include/node" ] || export npm_config_nodedir=$prefix
}

# Keeps the install scripts of the project's own packages from running with those of its dependencies.
hold_scripts() {
  set_aside "$@" && node -e '
    const fs = require("fs");
    for (const file of process.argv.slice(1)) {
      const manifest = JSON.parse(fs.readFileSync(file, "utf8").trim());
      manifest.scripts = { install: "exit 0" };
      fs.writeFileSync(file, JSON.stringify(manifest, null, 2) + "\n");
    }' -- "$@"
}

# Yarn 1 downloads from the addresses in its lock. Those on its own registry, or npm's, move to the machine's.
yarn_use_registry() {
  local tool default registry=${npm_config_registry:?}
  set_aside yarn.lock || return
  for tool in yarn npm; do
    default=$(cd / && env -u npm_config_registry "$tool" config get registry) || return
    default=${default#*://}
    sed -E -i "s|(resolved \"?)https?://${default%/}/|\1${registry%/}/|" yarn.lock || return
  done
}

# Some versions of Bun take an empty address in the lock for their default registry, whatever is configured.
bun_use_registry() {
  [ -e bun.lock ] || return 0
  set_aside bun.lock &&
    sed -E -i 's|\["((@[^"/]+/)?([^"/@]+))@([0-9][^"]*)", ""|["\1@\4", "'"${npm_config_registry%/}"'/\1/-/\3-\4.tgz"|' bun.lock
}

# refresh_copy SOURCE COPY: some managers copy a `file:` dependency, which would then go stale.
refresh_copy() {
  [ -d "$2" ] && [ "$(realpath "$1")" != "$(realpath "$2")" ] || return 0
  find "$2/" -mindepth 1 -maxdepth 1 ! -name node_modules -exec rm -rf {} + &&
    tar --create --directory "$1" --exclude node_modules --exclude .git . | tar --extract --directory "$2"
}
