//! Makes the node's files ours, in a container that has them at `/host`, as `kubectl debug node` does.

use std::convert::Infallible;
use std::os::unix::fs::{MetadataExt, chroot};
use std::path::{Path, PathBuf};

use super::vantage::{NODE_ROOT, is_in_a_container};
use crate::programs::ctl::output;

/// From here on an absolute path is the node's, so a command opens its user's files first.
pub fn enter_if_mounted() {
    if is_mounted()
        && let Err(cause) = chroot(NODE_ROOT)
    {
        output::note(format_args!(
            "the node's files in {NODE_ROOT} are out of reach: {cause}"
        ));
    }
}

/// Reads a path of the node's from the command line, where it may start with `/host`.
pub fn path(text: &str) -> Result<PathBuf, Infallible> {
    Ok(match Path::new(text).strip_prefix(NODE_ROOT) {
        Ok(rest) if is_mounted() => Path::new("/").join(rest),
        _ => text.into(),
    })
}

fn is_mounted() -> bool {
    let root = Path::new(NODE_ROOT);
    let parts = ["proc/1", "sys/class", "run", "etc"];
    let is_whole = parts.iter().all(|part| root.join(part).is_dir());

    is_whole && is_in_a_container() && is_on_the_nodes_network(root)
}

/// A sysfs shows the network namespace that mounted it, and each has its own loopback interface.
fn is_on_the_nodes_network(root: &Path) -> bool {
    let inode = |root: &Path| {
        let status = root.join("sys/class/net/lo").metadata();
        status.map(|status| status.ino()).ok()
    };
    inode(root) == inode(Path::new("/"))
}
