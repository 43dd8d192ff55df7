//! What a node runs, for a report or a bundle. Nothing here identifies the node.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use nix::sys::utsname::uname;
use serde::Serialize;

use super::child::Child;
use crate::programs::ctl::output::cell;
use crate::{NamespaceMode, Sysfs};

const RUN_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Serialize)]
pub struct Versions {
    rdmactl: &'static str,
    plugin: Option<String>,
    kernel: Option<String>,
    system: Option<String>,
    server: Option<String>,
    mode: Option<&'static str>,
    has_vendors_ib_core: Option<bool>,
    /// The version of NVIDIA's driver. Its `ib_core` has none, and neither has the kernel's own mlx5.
    mlx5_core: Option<String>,
}

impl Versions {
    pub fn read(cni_bin_dir: &Path) -> Self {
        let plugin = cni_bin_dir.join("rdma");
        let sysfs = Sysfs::open("/sys").ok();
        let mode = sysfs.as_ref().and_then(|sysfs| sysfs.mode().ok());

        let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
        let system = release
            .lines()
            .find_map(|line| line.strip_prefix("PRETTY_NAME="));
        let kernel = uname().map(|names| {
            format!(
                "{} {}",
                names.release().display(),
                names.machine().display()
            )
        });

        Self {
            rdmactl: env!("VERSION"),
            plugin: plugin.exists().then(|| version_of(&plugin)),
            kernel: kernel.ok(),
            system: system.map(|name| name.trim_matches('"').into()),
            server: read_line(Path::new("/sys/class/dmi/id/product_name")),
            mode: mode.map(|mode| {
                if mode == NamespaceMode::Shared {
                    "shared"
                } else {
                    "exclusive"
                }
            }),
            has_vendors_ib_core: sysfs.and_then(|sysfs| sysfs.is_out_of_tree().ok()),
            mlx5_core: read_line(Path::new("/sys/module/mlx5_core/version")),
        }
    }

    pub fn in_words(&self) -> [(&'static str, String); 8] {
        let ib_core = self.has_vendors_ib_core.map(|is_vendors| {
            if is_vendors {
                "a vendor's"
            } else {
                "the kernel's own"
            }
        });
        [
            ("Kernel", cell(self.kernel.as_ref())),
            ("ib_core", cell(ib_core)),
            ("mlx5_core", cell(self.mlx5_core.as_ref())),
            ("Mode", cell(self.mode)),
            ("System", cell(self.system.as_ref())),
            ("Server", cell(self.server.as_ref())),
            ("Plugin", cell(self.plugin.as_ref())),
            ("rdmactl", self.rdmactl.into()),
        ]
    }
}

pub fn version_of(plugin: &Path) -> String {
    let child = Child::start(Command::new(plugin).arg("--version").env_clear(), "");
    let ended = child.and_then(|child| child.finish(RUN_TIMEOUT)).ok();
    let text = ended
        .filter(|ended| ended.status.success())
        .map(|ended| ended.stdout);

    let version = text.as_deref().and_then(|text| text.lines().next());
    format!(
        "{:.200}",
        version.unwrap_or("a plugin that does not tell its version")
    )
}

/// Ours prints `rdma-cni 0.3.0`, and the Go plugins `rdma-cni cni version`.
pub fn is_our_plugin(plugin: &Path) -> bool {
    let version = version_of(plugin);
    let after_name = version.strip_prefix("rdma-cni ").unwrap_or_default();
    after_name.starts_with(|first: char| first.is_ascii_digit())
}

/// A small file's text, unless it is missing or empty.
pub fn read_line(path: &Path) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}
