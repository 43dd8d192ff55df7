//! Whether the caller is on a node or inside a pod.

use std::fs;
use std::path::Path;

use procfs::process::MountInfo;

use super::process::id_of;
use crate::error::Result;
use crate::kernel::netns::is_in_initial_namespace;
use crate::node::Node;
use crate::state::presence;
use crate::survey::{Host, Standing};

/// Where `kubectl debug node` mounts the node's root, and our installer its CNI directory.
pub const NODE_ROOT: &str = "/host";

/// A container that lacks this cannot tell whether a call is stuck.
pub const LOCK_DIRECTORY: &str = crate::state::lock_file::DIRECTORY;

/// The kernel gives its first PID namespace this inode number.
const INITIAL_PID_NAMESPACE: u64 = 0xEFFF_FFFC;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vantage {
    /// The machine's own network namespace, with the node's files.
    Host,
    /// A node that is itself a namespace, as a kind node is.
    NestedNode,
    /// A container that is about the node, but has few of its files, as our own daemons are.
    NodesContainer { has_records: bool },
    /// A workload's container, also on the host's network.
    Pod,
}

impl Vantage {
    /// `cni_bin_dir` is a directory that a node has and a container lacks.
    pub fn of_caller(node: &Node, cni_bin_dir: &Path) -> Result<Self> {
        let has_nodes_files = cni_bin_dir.is_dir();
        let is_in_a_container = !has_nodes_files && is_in_a_container();
        let has_records = node.store().directory.is_dir();

        let has_a_mount_of_ours = has_records
            || Path::new(presence::DIRECTORY).is_dir()
            || Path::new(NODE_ROOT).join("opt/cni").is_dir();
        if is_in_a_container && has_a_mount_of_ours {
            return Ok(Self::NodesContainer { has_records });
        }
        if is_in_initial_namespace()? {
            return Ok(if is_in_a_container {
                Self::Pod
            } else {
                Self::Host
            });
        }

        // A record knows the namespace that the plugin was called in.
        if let Ok(own) = Host::open()
            && own.standing(&node.store().load().all)? == Standing::Recorded
        {
            return Ok(Self::NestedNode);
        }

        // A caller that has only entered a pod's network namespace still sees the node's files,
        // but is not where the first process is. Each namespace has its own inode for this file,
        // which unlike `ns/net` anybody may look at.
        let [first, own] =
            ["1", "self"].map(|pid| id_of(Path::new(&format!("/proc/{pid}/net/dev"))));
        if first == own && has_nodes_files {
            return Ok(Self::NestedNode);
        }
        Ok(Self::Pod)
    }
}

/// Whether the caller has processes or a root directory that are not the machine's.
pub fn is_in_a_container() -> bool {
    let has_own_pids = id_of(Path::new("/proc/self/ns/pid"))
        .is_some_and(|(.., inode)| inode != INITIAL_PID_NAMESPACE);

    // After a chroot to the node's root, /proc is the machine's whatever our PID namespace is.
    let sees_the_kernels_threads = fs::read("/proc/2/comm").is_ok_and(|name| name == b"kthreadd\n");
    if has_own_pids && !sees_the_kernels_threads {
        return true;
    }
    matches!(["1", "self"].map(root_of), [Some(first), Some(own)] if first != own)
}

/// The file system of a process's root directory, and the directory in that. Anybody may read this.
fn root_of(pid: &str) -> Option<(String, String)> {
    // procfs would give up on the whole table for one path that is not UTF-8.
    let table = fs::read(format!("/proc/{pid}/mountinfo")).ok()?;
    let root = String::from_utf8_lossy(&table)
        .lines()
        .flat_map(MountInfo::from_line)
        .rfind(|mount| mount.mount_point == Path::new("/"))?;
    Some((root.majmin, root.root))
}
