//! Whether the caller is on a node or inside a pod.

use std::path::Path;

use super::process::id_of;
use crate::error::Result;
use crate::kernel::netns::is_in_initial_namespace;
use crate::node::Node;
use crate::survey::{Host, Standing};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vantage {
    /// The machine's own network namespace.
    Host,
    /// A node that is itself a namespace, as a kind node is.
    NestedNode,
    Pod,
}

impl Vantage {
    /// `cni_bin_dir` is a directory that a node has and a pod's container lacks.
    pub fn of_caller(node: &Node, cni_bin_dir: &Path) -> Result<Self> {
        if is_in_initial_namespace()? {
            return Ok(Self::Host);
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
        if first == own && cni_bin_dir.is_dir() {
            return Ok(Self::NestedNode);
        }
        Ok(Self::Pod)
    }
}
