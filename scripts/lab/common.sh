# shellcheck shell=bash
# Paths and helpers that the scripts share.

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=$(realpath -m "${LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rdma-cni-lab}")
target=$(realpath -m "${CARGO_TARGET_DIR:-$repo/target}")
cargo_home=${CARGO_HOME:-$HOME/.cargo}
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$repo/Cargo.toml")

# LAB_ARCH=arm64 makes every script build for that architecture and boot it. `root` is the guest's
# root file system, and `tools` the one that holds the compilers and QEMU, which run on this machine.
arch=${LAB_ARCH:-amd64}
if [[ $arch == arm64 ]]; then
    machine=aarch64 tools=$cache/arm64 root=$cache/arm64/guest
    release=$target/cross/aarch64-unknown-linux-gnu/release
else
    machine=x86_64 tools=$cache/root root=$cache/root
    release=$target/x86_64-unknown-linux-gnu/release
fi
libraries=$tools/usr/lib/x86_64-linux-gnu
loader=("$libraries/ld-linux-x86-64.so.2" --library-path "$libraries")
PATH=$PATH:/usr/sbin:/sbin
export repo cache release machine root version

say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }
[[ $arch == amd64 || $arch == arm64 ]] || die "LAB_ARCH must be amd64 or arm64"

# Prints the comment at the top of the calling script, and exits.
usage() { sed -n '1d; /^#/!q; s/^# //p' "$0"; exit 2; }

# Prints whose RDMA core a kernel such as 6.12 or 6.12-nvidia behaves as.
flavour_of() {
    case $1 in
    *-nvidia) echo nvidia ;;
    *) echo linux ;;
    esac
}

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

# Usage: install_from_conda NAME PACKAGE...
# Puts programs that Debian lacks into $cache/NAME/bin.
install_from_conda() {
    [[ ! -d $cache/$1/bin ]] || return 0
    command -v micromamba >/dev/null || die "micromamba must be on PATH, to install ${*:2}"

    say "Downloading ${*:2}"
    micromamba create -q -y -p "$cache/$1" -c conda-forge "${@:2}"
}

# Usage: run_tool PROGRAM ARGUMENT...
# Runs one program of the tools' root on this machine's files, with that root's libraries.
run_tool() {
    "${loader[@]}" "$tools/usr/bin/$1" "${@:2}"
}

# Usage: in_tools [DIRECTORY...] -- COMMAND...
# Runs a command inside the tools' root, as the calling user. It also sees these directories of this
# machine's, at their own paths. The mounts end with the command.
in_tools() {
    # shellcheck disable=SC2016 # the inner shell expands these
    local mount_and_run='
        until [ "$1" = -- ]; do mount --rbind "$1" "$0$1" || exit; shift; done
        shift; exec chroot --userspec="$user" "$0" env -i PATH=/usr/sbin:/usr/bin HOME=/tmp "$@"'
    local directory
    for directory in "$@"; do
        [[ $directory != -- ]] || break
        mkdir -p "$directory" "$tools$directory"
    done
    as_superuser env user="$(id -u):$(id -g)" unshare --mount sh -c "$mount_and_run" "$tools" /dev /proc "$@"
}

# Runs cargo in the repository, for the lab's architecture.
lab_cargo() {
    # The binaries hold their sources' paths, for panic messages. Those must not depend on who builds them.
    if [[ " $* " == *" --release "* ]]; then
        set -- "$@" --config "target.'cfg(unix)'.rustflags = [
            '--remap-path-prefix=$cargo_home=cargo', '--remap-path-prefix=$target=target']"
    fi

    local cargo=(cargo) tool_directory=()
    if [[ $1 == build && -n ${LAB_AUDITABLE:-} ]]; then
        cargo=("$auditable" auditable) tool_directory=("${auditable%/*}")
    fi

    if [[ $arch == amd64 ]]; then
        (cd "$repo" && "${cargo[@]}" "$@")
        return
    fi

    local gcc=aarch64-linux-gnu-gcc-14
    (cd "$repo" && cargo fetch --quiet --locked)
    in_tools "$repo" "$target" "$cargo_home" "${tool_directory[@]}" -- \
        env -C "$repo" CARGO_HOME="$cargo_home" CARGO_TARGET_DIR="$target/cross" \
        RDMA_CNI_COMMIT="${RDMA_CNI_COMMIT:-$(git -C "$repo" rev-parse HEAD 2>/dev/null)}" \
        CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=$gcc CC_aarch64_unknown_linux_gnu=$gcc \
        "${cargo[@]}" "$@" --offline --target aarch64-unknown-linux-gnu
}

install_compilers() {
    if [[ $arch == arm64 ]]; then
        "$repo/scripts/lab/prepare-cross"
    else
        install_packages gcc libc6-dev
    fi
}

# cargo hashes this program's path into the binaries, so that is the same on every machine.
auditable_version=0.7.7
auditable=/usr/local/libexec/rdma-cni/cargo-auditable-$auditable_version

install_cargo_auditable() {
    [[ ! -x $auditable ]] || return 0
    mkdir -p "$cache"
    env -C "$cache" cargo install --quiet --locked --root "$cache/cargo-auditable" "cargo-auditable@$auditable_version"
    as_superuser install -D "$cache/cargo-auditable/bin/cargo-auditable" "$auditable"
}

# With LAB_AUDITABLE=1 each binary gets the list of its crates, which vulnerability scanners read.
build_release() {
    install_compilers
    [[ -z ${LAB_AUDITABLE:-} ]] || install_cargo_auditable
    say "Building the release binaries for $machine"
    lab_cargo build --release --locked
    # The driver is built apart, so that its dependencies change nothing in the other two.
    lab_cargo build --release --locked --no-default-features --features dra
}

# Builds one of the lab's Rust programs, and prints its path. The arguments are cargo's.
build_test() {
    lab_cargo test --locked --no-run --message-format json-render-diagnostics "$@" |
        sed -n '/"kind":\["test"\]/s/.*"executable":"\([^"]*\)".*/\1/p'
}

# Usage: private_buildah SCRATCH_DIR ARGUMENT...
# Runs buildah with no registry, and without touching this machine's image store.
private_buildah() {
    BUILDAH_ISOLATION=chroot buildah --root "$1/storage" --runroot "$1/run" --storage-driver vfs "${@:2}"
}

# buildah leaves directories that even their owner may not write.
remove_scratch() {
    chmod -R u+rwX "$1"
    rm -rf "$1"
}
