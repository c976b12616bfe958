# Sourced by ./dev. Installs the pinned tools under the user's cache folder, once for each content of their lists.

cache=${MELTRUN_DEV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/meltrun-dev}
digest() { cat "$@" | sha256sum | cut -c1-12; }
toolchain=$cache/toolchain-$(digest environment.yml tools/duckdb-source.txt deploy/launcher/pom.xml)
peers=$cache/peers-$(digest tests/environment.yml tests/{requirements,flink,jars}.txt tests/*/pom.xml)
postgres13=$cache/postgres13-$(digest tests/postgres/13.yml)
postgres16=$cache/postgres16-$(digest tests/postgres/16.yml)
pgbouncer=$cache/pgbouncer
rivals=$cache/rivals-$(digest bench/race/{flink.txt,jars.txt,pom.xml})
packaging=$cache/packaging-$(digest tools/packaging.yml)

export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
install_timeout_s=1800

say() { echo "dev: $*" >&2; }

# create_environment FILE PREFIX
create_environment() {
  local limit=(timeout --foreground $install_timeout_s)
  if command -v micromamba >/dev/null; then
    "${limit[@]}" micromamba create --quiet --yes --prefix "$2" --file "$1"
  elif command -v mamba >/dev/null; then
    "${limit[@]}" mamba env create --quiet --yes --prefix "$2" --file "$1"
  elif command -v conda >/dev/null; then
    "${limit[@]}" conda env create --quiet --prefix "$2" --file "$1"
  elif python3 -m pip --version >/dev/null 2>&1 &&
    "${limit[@]}" python3 -m pip install --quiet --upgrade --target "$cache/rattler" py-rattler==0.30.0; then
    PYTHONPATH=$cache/rattler "${limit[@]}" python3 tools/install_environment.py "$1" "$2"
  else
    local release=https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0
    if ! "${limit[@]}" curl -fsSL -o "$cache/micromamba" "$release/micromamba-linux-$(uname -m | sed s/x86_//)"; then
      say "found no conda client and could not get one. Install micromamba, or Python 3 with pip, and run this again."
      return 1
    fi
    chmod +x "$cache/micromamba"
    "${limit[@]}" "$cache/micromamba" create --quiet --yes --root-prefix "$cache/mamba" --prefix "$2" --file "$1"
  fi
}

install_toolchain() {
  say "installing the compiler and libraries (2 GB) in $toolchain"
  create_environment environment.yml "$toolchain"
  PATH=$toolchain/bin:$PATH timeout --foreground $install_timeout_s python -m pip download --quiet --no-deps \
    --no-binary duckdb --requirement tools/duckdb-source.txt --dest "$toolchain/tmp"
  mkdir "$toolchain/include/duckdb-source"
  tar -xzf "$toolchain"/tmp/duckdb-*.tar.gz -C "$toolchain/include/duckdb-source" --strip-components=5 \
    --wildcards '*/external/duckdb/src/include/*'
  rm -r "$toolchain/tmp"
  maven copy-dependencies --file deploy/launcher/pom.xml -DoutputDirectory="$toolchain/jars"
}

# maven GOAL OPTION...
maven() {
  # This Java comes with its own list of trusted certificates, which lacks those of a company's proxy.
  local trust options=${MAVEN_OPTS:-}
  for trust in /etc/ssl/certs/java/cacerts /etc/pki/java/cacerts; do
    if [[ -e $trust ]]; then options="-Djavax.net.ssl.trustStore=$trust $options"; fi
  done
  MAVEN_OPTS=$options JAVA_HOME=$toolchain/lib/jvm timeout --foreground $install_timeout_s "$toolchain/bin/mvn" \
    --quiet --batch-mode -Dmaven.repo.local="$cache/maven" \
    "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:$1" "${@:2}"
}

install_peers() {
  say "installing the linters, and the engines and servers that tests use (3 GB) in $peers"
  create_environment tests/environment.yml "$peers"
  timeout --foreground $install_timeout_s "$peers/bin/python" -m pip install --quiet -r tests/requirements.txt
  timeout --foreground $install_timeout_s "$peers/bin/python" -m pip install --quiet --no-deps --no-compile \
    -r tests/flink.txt
  ensure toolchain
  local jar server
  for jar in $(<tests/jars.txt); do maven copy -Dartifact="$jar" -DoutputDirectory="$peers/jars"; done
  for server in catalog kafka; do
    maven copy-dependencies --file "tests/$server/pom.xml" -DoutputDirectory="$peers/jars/$server"
  done
}

install_rivals() {
  say "installing the other engines' writers (600 MB) in $rivals"
  ensure toolchain
  ensure peers
  timeout --foreground $install_timeout_s "$peers/bin/python" -m pip install --quiet --no-deps --no-compile \
    --target "$rivals" -r bench/race/flink.txt
  local engine jar
  while read -r engine jar; do
    maven copy -Dartifact="$jar" -DoutputDirectory="$rivals/$engine" </dev/null
  done <bench/race/jars.txt
  maven copy-dependencies --file bench/race/pom.xml -DoutputDirectory="$rivals/connect"
}

install_postgres13() { create_environment tests/postgres/13.yml "$postgres13"; }
install_postgres16() { create_environment tests/postgres/16.yml "$postgres16"; }

# conda-forge has no PgBouncer. Debian's is only unpacked, since installing it would start a service. The toolchain has
# the libraries that a system may lack.
install_pgbouncer() {
  say "unpacking PgBouncer in $pgbouncer"
  ensure toolchain
  mkdir -p "$pgbouncer"/{bin,lib,apt/partial}
  cd "$pgbouncer"
  local apt=(timeout --foreground $install_timeout_s apt-get -qq -o Dir::State::Lists="$pgbouncer/apt"
    -o Dir::Cache="$pgbouncer/apt" -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update
  "${apt[@]}" download pgbouncer
  dpkg-deb --extract pgbouncer_*.deb .
  cp "$toolchain"/lib/{libcares.so.2,libevent-2.1.so.7} lib
  printf '#!/bin/sh\nLD_LIBRARY_PATH="%s/lib" exec "%s/usr/sbin/pgbouncer" "$@"\n' "$PWD" "$PWD" >bin/pgbouncer
  chmod +x bin/pgbouncer
  rm -r apt pgbouncer_*.deb
}

ensure_pooler() {
  command -v pgbouncer >/dev/null && return
  if command -v apt-get >/dev/null; then
    ensure pgbouncer
  else
    say "the tests of connection poolers will fail without PgBouncer. Install it, and put it on the PATH."
  fi
}

install_packaging() { create_environment tools/packaging.yml "$packaging"; }

# The dashboard's packages, again whenever their list has changed.
ensure_web() {
  [[ web/node_modules/.package-lock.json -nt web/package-lock.json ]] && return
  say "installing the dashboard's packages in web/node_modules"
  PATH=$toolchain/bin:$PATH timeout --foreground $install_timeout_s npm ci --prefix web --silent --ignore-scripts \
    --no-audit --no-fund >&2
}

# Chromium, for the dashboard's tests. conda-forge has none.
ensure_browser() {
  command -v "${MELTRUN_CHROMIUM:-chromium}" >/dev/null && return
  if [[ $EUID != 0 ]] || ! command -v apt-get >/dev/null; then
    say "the dashboard's tests will fail without Chromium. Install it, or set MELTRUN_CHROMIUM to its path."
    return
  fi
  say "installing Chromium"
  timeout --foreground $install_timeout_s sh -c 'apt-get update -qq &&
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium' >/dev/null
}

# ensure toolchain|peers|postgres13|postgres16|pgbouncer|rivals|packaging
# The stamp comes last, so an interrupted installation starts over.
ensure() {
  local prefix=${!1}
  [[ -e $prefix/.installed ]] && return
  mkdir -p "$cache"
  (
    flock 9
    [[ -e $prefix/.installed ]] && exit
    rm -rf "$prefix"
    "install_$1" >&2
    touch "$prefix/.installed"
  ) 9>"$prefix.lock"
}
