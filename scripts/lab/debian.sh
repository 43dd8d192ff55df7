# shellcheck shell=bash
# Fetches Debian's packages for the guest, whichever distribution this machine runs. Nothing here
# changes this machine's sources or installs from them.

# shellcheck source=scripts/lab/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# A script that needs a release whose support has ended sets this. No other then depends on that.
ended_suite=

# Prints a file of debootstrap's. Every distribution with apt has that, and it knows Debian's addresses.
debootstrap_file() {
    as_superuser apt-get -qq update >&2
    (cd "$cache" && apt-get -qq download debootstrap >&2)
    dpkg-deb --fsys-tarfile "$cache"/debootstrap_*.deb | tar -xO "$1"
    rm "$cache"/debootstrap_*.deb
}

# Prints the address of a Debian mirror: LAB_MIRROR, or this machine's own, or Debian's default.
debian_mirror() {
    local mirror=${LAB_MIRROR:-}

    if [[ -z $mirror ]]; then
        # shellcheck disable=SC2016 # the field is apt's
        mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
    fi
    if [[ -z $mirror ]]; then
        mirror=$(debootstrap_file ./usr/sbin/debootstrap | sed -n 's/^DEF_MIRROR="\(.*\)"$/\1/p')
    fi

    [[ -n $mirror ]] || die "no Debian mirror was found; set LAB_MIRROR to one"
    echo "$mirror"
}

# Usage: source_of_ended_suite MIRROR
# Prints the mirror while that still has $ended_suite, and then LAB_ARCHIVE or Debian's own archive.
source_of_ended_suite() {
    local work
    work=$(mktemp -d)
    if /usr/lib/apt/apt-helper download-file "${1%/}/dists/$ended_suite/Release" "$work/Release" &>/dev/null; then
        echo "$1"
    elif [[ -n ${LAB_ARCHIVE:-} ]]; then
        echo "$LAB_ARCHIVE"
    else
        debootstrap_file ./usr/share/debootstrap/scripts/etch | sed -n 's/^\s*default_mirror //p' | sed -n 1p
    fi
    rm -r "$work"
}

write_sources() {
    local mirror suite keys=/usr/share/keyrings/debian-archive-keyring.gpg
    install_packages debian-archive-keyring
    mirror=$(debian_mirror)

    for suite in trixie trixie-backports bookworm; do
        echo "deb [signed-by=$keys] $mirror $suite main"
    done
    echo "deb-src [signed-by=$keys] $mirror trixie main"

    if [[ -n $ended_suite ]]; then
        keys+=,/usr/share/keyrings/debian-archive-removed-keys.gpg
        echo "deb [signed-by=$keys] $(source_of_ended_suite "$mirror") $ended_suite main"
    fi
}

# Usage: private_apt ARCHITECTURE get|cache ARGUMENT...
# Runs apt with sources and lists of its own, as if no package were installed. It keeps this
# machine's other settings, such as a proxy. A package is trixie's unless it is named NAME/SUITE.
private_apt() {
    local dir=$cache/apt/$1${ended_suite:+-$ended_suite}
    local options=(-o "Dir::State::Lists=$dir/lists" -o "Dir::Cache=$dir" -o Dir::State::Status=/dev/null
        -o "Dir::Etc::SourceList=$dir/sources.list" -o Dir::Etc::SourceParts=-
        -o Dir::Etc::Preferences=/dev/null -o Dir::Etc::PreferencesParts=/dev/null -o APT::Default-Release=trixie
        -o "APT::Architecture=$1" -o "APT::Architectures=$1"
        -o APT::Sandbox::User=root -o Acquire::Languages=none -o Acquire::Retries=3)

    # The lists are good for an hour.
    if [[ -z $(find "$dir/updated" -mmin -60 2>/dev/null) ]]; then
        mkdir -p "$dir/lists/partial" "$dir/archives/partial"
        write_sources >"$dir/sources.list"
        apt-get "${options[@]}" -qq update >&2
        touch "$dir/updated"
    fi
    "apt-$2" "${options[@]}" "${@:3}"
}

# Usage: unpack_packages ARCHITECTURE ROOT PACKAGE...
# None of the packages' scripts runs, so this needs no privilege.
unpack_packages() {
    local into=$2 downloads deb dir
    downloads=$(mktemp -d)
    (cd "$downloads" && private_apt "$1" get -qq download "${@:3}" >&2)

    # These are links into /usr, and older packages still unpack files below them.
    for dir in bin sbin lib lib64; do
        mkdir -p "$into/usr/$dir"
        ln -sfn "usr/$dir" "$into/$dir"
    done
    for deb in "$downloads"/*.deb; do
        dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C "$into"
    done
    rm -r "$downloads"
}

# Usage: unpack_with_dependencies ARCHITECTURE ROOT PACKAGE...
unpack_with_dependencies() {
    local all
    # A simulated install prints `Inst NAME (VERSION ...` for each package.
    all=$(private_apt "$1" get -s install --no-install-recommends "${@:3}" |
        sed -n 's/^Inst \([^ ]*\) (\([^ ]*\).*/\1=\2/p')

    # shellcheck disable=SC2086 # one word for each package
    unpack_packages "$1" "$2" $all
}
