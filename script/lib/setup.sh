# shellcheck shell=bash disable=SC2034
# Sourced by every script: moves to the project's root, and finds or installs tools.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
root=$PWD
tools=$root/target/tools
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin${JAVA_HOME:+:$JAVA_HOME/bin}:$tools/bin

oldest_jdk=11 newest_jdk=25

# For short runs, where start-up time matters more than peak speed.
quick_jvm=(-XX:TieredStopAtLevel=1 -XX:+UseSerialGC)

say() { echo "$*" >&2; }
die() { say "error: $*"; exit 1; }
have() { command -v "$1" >/dev/null; }

# Installs Debian packages if that can be done without asking for a password.
apt_install() {
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  have apt-get || return 1
  if [ "$(id -u)" != 0 ]; then
    sudo -n true 2>/dev/null || return 1
    as_root=(sudo "${as_root[@]}")
  fi
  say "Installing $* with apt-get"
  "${as_root[@]}" apt-get update -qq >&2 || true
  "${as_root[@]}" apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}

# need COMMAND PACKAGE
need() {
  have "$1" || apt_install "$2" || true
  have "$1" || die "$1 is missing. Install it (the Debian package is $2) and run this again."
}

need_rust() {
  have cargo || die "Rust is missing. Install 1.85 or later from https://rustup.rs."
  # Rust links with the system's C compiler, except on Windows.
  [ "${OS:-}" = Windows_NT ] || need cc build-essential
}

# Builds the libraries for ENTENTE_PROFILE and ENTENTE_TARGET, and prints their directory.
build_crate() {
  local profile=${ENTENTE_PROFILE:-release}
  [[ $profile =~ ^(release|dev)$ ]] || die "ENTENTE_PROFILE is $profile. It must be release or dev."
  need_rust
  local command=(build)
  # Cargo optimises across crates only if it makes no rlib, which just the tests need.
  [ "$profile" = dev ] || command=(rustc --crate-type "cdylib,staticlib")
  cargo "${command[@]}" --lib --profile "$profile" ${ENTENTE_TARGET:+--target "$ENTENTE_TARGET"} \
    >&2 || exit
  echo "$CARGO_TARGET_DIR/${ENTENTE_TARGET:+$ENTENTE_TARGET/}${profile/dev/debug}"
}

need_jdk() {
  have javac || die "A JDK is missing. Install version 11 or later, and put its javac on the PATH."
}

fetch_lein() {
  have curl || return 1
  say "Fetching Leiningen into target/tools"
  mkdir -p "$tools/bin"
  curl -fsSL --connect-timeout 20 -o "$tools/lein.part" \
    https://raw.githubusercontent.com/technomancy/leiningen/2.11.2/bin/lein &&
    chmod +x "$tools/lein.part" && mv "$tools/lein.part" "$tools/bin/lein"
}

need_lein() {
  need_jdk
  have lein || apt_install leiningen || true
  have lein || fetch_lein ||
    die "Leiningen is missing. Install it (https://leiningen.org, or your system's leiningen" \
      "package) and run this again."
}

# lein_with PROFILES TASK...: leaves out the default profiles, which need Clojars for the REPL.
lein_with() {
  need_lein
  LEIN_ROOT=1 lein with-profile "$@" </dev/null
}

# jars PROFILES: prints the classpath for a comma-separated list of project.clj's profiles.
# Leiningen starts only if that file has changed.
jars() {
  local cache
  cache=target/jars/$1-$(cksum <project.clj | cut -d' ' -f1)
  if ! [ -s "$cache" ] ||
    ! tr : '\n' <"$cache" | while read -r jar; do [ -f "$jar" ] || exit 1; done; then
    mkdir -p target/jars
    lein_with "$1" classpath "$cache.$$" >&2 || die "Leiningen could not fetch the dependencies."
    tr : '\n' <"$cache.$$" | grep '\.jar$' | paste -sd: - >"$cache.$$.jars"
    mv "$cache.$$.jars" "$cache"
    rm "$cache.$$"
  fi
  cat "$cache"
}

# conda_prefix PACKAGE=VERSION...: installs from conda-forge into target/tools, and prints where.
conda_prefix() {
  local prefix=$tools/${1/=/-}
  if ! [ -f "$prefix/installed" ]; then
    have micromamba || return 1
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$@" >&2 || return 1
    touch "$prefix/installed"
  fi
  echo "$prefix"
}

# Prints the java command of a JDK of this major version, if there is one or it can be installed.
java_of_version() {
  local release prefix
  for release in /usr/lib/jvm/*/release; do
    if grep -qs "^JAVA_VERSION=\"$1[.\"]" "$release"; then
      echo "${release%/release}/bin/java"
      return
    fi
  done
  prefix=$(conda_prefix "openjdk=$1") && echo "$prefix/bin/java"
}
