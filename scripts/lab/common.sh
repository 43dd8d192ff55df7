# shellcheck shell=bash
# Paths and helpers that the scripts share.

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rdma-cni-lab}
release=${CARGO_TARGET_DIR:-$repo/target}/$(uname -m)-unknown-linux-gnu/release
PATH=$PATH:/usr/sbin:/sbin
export repo cache release

say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }

# Prints the comment at the top of the calling script, and exits.
usage() { sed -n '1d; /^#/!q; s/^# //p' "$0"; exit 2; }

# Prints the address, suite and component of each of this machine's Debian 12 sources.
bookworm_sources() {
    # shellcheck disable=SC2016 # the fields are apt's
    local format='$(REPO_URI) $(RELEASE) main'
    apt-get indextargets --no-release-info --format "$format" 'Identifier: Packages' |
        grep -E ' bookworm(-security|-updates)? ' |
        sort -u
}

# Usage: private_apt get|cache ARGUMENT...
# Runs apt with package lists of its own, which need no root and include source packages.
private_apt() {
    local dir=$cache/apt
    local options=(-o "Dir::State::Lists=$dir/lists" -o "Dir::Cache=$dir" -o APT::Sandbox::User=root
        -o "Dir::Etc::SourceList=$dir/sources.list" -o Dir::Etc::SourceParts=-)

    # The lists are good for an hour.
    if [[ -z $(find "$dir/updated" -mmin -60 2>/dev/null) ]]; then
        mkdir -p "$dir/lists/partial" "$dir/archives/partial"
        bookworm_sources | sed 's/.*/deb &\ndeb-src &/' >"$dir/sources.list"
        [[ -s $dir/sources.list ]] || die "the lab needs Debian 12 (bookworm) among apt's sources"
        apt-get "${options[@]}" -qq update >&2
        touch "$dir/updated"
    fi
    "apt-$1" "${options[@]}" "${@:2}"
}

# Installs those of the Debian packages that are missing.
install_packages() {
    local package state missing=() sudo=()
    for package in "$@"; do
        state=$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null || true)
        [[ $state == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    ((EUID == 0)) || sudo=(sudo)
    say "Installing ${missing[*]}"
    "${sudo[@]}" apt-get -qq update
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${missing[@]}" |
        sed -n '/^Removing/p' >&2
}

# Unpacks Debian packages into a directory without installing them.
unpack_packages() {
    local target=$1 downloads deb dir
    shift
    downloads=$(mktemp -d)
    (cd "$downloads" && private_apt get -q download "$@" >&2)

    # Debian's root has these as links into /usr, and some packages still unpack files below them.
    for dir in bin sbin lib; do
        mkdir -p "$target/usr/$dir"
        ln -sfn "usr/$dir" "$target/$dir"
    done
    for deb in "$downloads"/*.deb; do
        dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C "$target"
    done
    rm -r "$downloads"
}

build_release() {
    install_packages gcc libc6-dev
    say "Building the release binaries"
    (cd "$repo" && cargo build --release --locked)
}

# Builds one of the lab's Rust programs, and prints its path. The arguments are cargo's.
build_test() {
    (cd "$repo" && cargo test --locked --no-run --message-format json-render-diagnostics "$@") |
        sed -n '/"kind":\["test"\]/s/.*"executable":"\([^"]*\)".*/\1/p'
}

# Usage: build_image IMAGE CONTAINERFILE CONTEXT ARCHIVE SCRATCH_DIR
# Builds an OCI archive, with no registry and without touching this machine's image store.
build_image() {
    local buildah=(buildah --root "$5/storage" --runroot "$5/run" --storage-driver vfs)
    "${buildah[@]}" build --quiet --isolation chroot --tag "$1" --file "$2" "$3" >/dev/null
    rm -f "$4"
    "${buildah[@]}" push --quiet "$1" "oci-archive:$4:$1"
}
