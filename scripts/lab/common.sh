# shellcheck shell=bash
# Paths and helpers that the scripts share.

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=$(realpath -m "${LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rdma-cni-lab}")
target=$(realpath -m "${CARGO_TARGET_DIR:-$repo/target}")
release=$target/$(uname -m)-unknown-linux-gnu/release
# The guest's root file system, which also holds the kernels and the compilers for them.
root=$cache/root
libraries=$root/usr/lib/x86_64-linux-gnu
loader=("$libraries/ld-linux-x86-64.so.2" --library-path "$libraries")
PATH=$PATH:/usr/sbin:/sbin
export repo cache release

say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }

# Prints the comment at the top of the calling script, and exits.
usage() { sed -n '1d; /^#/!q; s/^# //p' "$0"; exit 2; }

as_superuser() {
    if ((EUID == 0)); then
        "$@"
    else
        sudo "$@"
    fi
}

# Installs on this machine those of its own distribution's packages that are missing.
install_packages() {
    local package state missing=()
    for package in "$@"; do
        state=$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null || true)
        [[ $state == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    say "Installing ${missing[*]}"
    as_superuser apt-get -qq update
    as_superuser env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install --no-install-recommends --no-remove "${missing[@]}" >/dev/null
}

# Usage: from_root PROGRAM ARGUMENT...
# Runs one program of the guest's root on this machine's files, with that root's libraries.
from_root() {
    "${loader[@]}" "$root/usr/bin/$1" "${@:2}"
}

# Usage: in_root COMMAND...
# Runs a command inside the guest's root, as the calling user. The mounts end with the command.
in_root() {
    # shellcheck disable=SC2016 # the inner shell expands these
    local mount_and_run='mount --rbind /dev "$0/dev" && mount --rbind /proc "$0/proc" && exec "$@"'
    as_superuser unshare --mount sh -c "$mount_and_run" "$root" \
        chroot --userspec="$(id -u):$(id -g)" "$root" env -i PATH=/usr/sbin:/usr/bin HOME=/tmp "$@"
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
