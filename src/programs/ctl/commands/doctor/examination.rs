//! doctor's flags, and what its checks of a node have in common.

use std::path::{Path, PathBuf};

use crate::programs::ctl::context::{CNI_BIN_DIR, Context};
use crate::programs::ctl::system::keepers::Keepers;
use crate::programs::ctl::system::node_root;
use crate::programs::ctl::system::vantage::Vantage;
use crate::programs::ctl::system::versions::is_our_plugin;
use crate::state::presence;

#[derive(clap::Args)]
#[group(id = "doctor")]
pub struct Args {
    /// Look for the runtime's plugins in this directory
    #[arg(long, value_name = "DIR", default_value = CNI_BIN_DIR, value_parser = node_root::path)]
    pub cni_bin_dir: PathBuf,
    /// Look for the runtime's networks in this directory
    #[arg(long, value_name = "DIR", default_value = "/etc/cni/net.d", value_parser = node_root::path)]
    pub cni_conf_dir: PathBuf,
    /// Accept shared mode, as "onSharedMode": "pass" does
    #[arg(long)]
    allow_shared: bool,
    /// Run a node's checks or a pod's [default: whichever fit the place where it runs]
    #[arg(long, value_enum, conflicts_with = "sysfs")]
    pub(super) checks: Option<Checks>,
}

impl Args {
    pub fn asks_for_a_pods_checks(&self) -> bool {
        matches!(self.checks, Some(Checks::Pod))
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Checks {
    Node,
    Pod,
}

/// What the checks of a node have in common.
pub(super) struct Examination<'a> {
    pub context: &'a Context,
    pub args: &'a Args,
    /// `None` for a sysfs tree.
    pub vantage: Option<Vantage>,
    /// `None` where the node's processes are out of sight.
    pub keepers: Option<Keepers>,
}

impl Examination<'_> {
    /// Why the node's files and processes are out of sight, if they are.
    pub(super) fn blindness(&self) -> Option<&'static str> {
        match self.vantage {
            None => Some("a sysfs tree does not show this"),
            Some(Vantage::NodesContainer { .. }) => {
                Some("this container cannot see that; kubectl debug node can")
            }
            Some(_) => None,
        }
    }

    /// The same for a directory of ours, which some of our containers are given.
    pub(super) fn blindness_to(&self, directory: &str) -> Option<&'static str> {
        let is_given = self.vantage.is_some() && Path::new(directory).is_dir();
        self.blindness().filter(|_| !is_given)
    }

    pub(super) fn plugin_path(&self) -> PathBuf {
        self.args.cni_bin_dir.join("rdma")
    }

    /// Whether the node has an optional NRI plugin, and not our CNI plugin. The Go plugin is no sign
    /// of moves, since operators install it unasked.
    pub(super) fn is_without_moves(&self) -> bool {
        self.vantage.is_some()
            && presence::is_optional().unwrap_or(false)
            && !is_our_plugin(&self.plugin_path())
    }

    pub(super) fn accepts_shared_mode(&self) -> bool {
        self.args.allow_shared || self.is_without_moves()
    }

    /// Whether the node is itself a namespace of some machine.
    pub(super) fn is_nested(&self) -> bool {
        matches!(self.vantage, Some(Vantage::NestedNode | Vantage::Pod))
    }
}
