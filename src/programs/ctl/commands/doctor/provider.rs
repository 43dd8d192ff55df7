//! Checks that a pod's image has the library through which libibverbs reaches each device.

use std::env;
use std::fs;
use std::path::PathBuf;

use super::finding::{Check, Finding, Grade};
use crate::Sysfs;
use crate::pod::Rail;

const PROVIDER: Check = Check {
    name: "provider",
    remedy: "add it to the image: Debian and Ubuntu have it in ibverbs-providers, and Red Hat in libibverbs",
};

/// Each bus driver, and rdma-core's provider for it.
const PROVIDERS: [(&str, &str); 14] = [
    ("bnxt_en", "bnxt_re"),
    ("cxgb4", "cxgb4"),
    ("efa", "efa"),
    ("erdma", "erdma"),
    ("hfi1", "hfi1verbs"),
    ("hns3", "hns"),
    ("i40e", "irdma"),
    ("iavf", "irdma"),
    ("ice", "irdma"),
    ("idpf", "irdma"),
    ("ionic", "ionic"),
    ("mlx4_core", "mlx4"),
    ("mlx5_core", "mlx5"),
    ("qede", "qedr"),
];

/// A program can bring libraries of its own, so this only warns.
pub(super) fn check(sysfs: &Sysfs, rails: &[Rail]) -> crate::Result<Finding> {
    let libraries = libraries();
    if libraries.is_empty() {
        return Ok(PROVIDER.finds(Grade::Unknown, "this image has no libraries"));
    }

    let mut at_fault = Vec::new();
    for rail in rails {
        // A scalable function's driver is mlx5_core.sf. For a driver that we do not know, any will do.
        let driver = sysfs.device(&rail.device)?.driver.unwrap_or_default();
        let known = PROVIDERS
            .iter()
            .find(|(name, _)| driver.split('.').next() == Some(name));
        let start = known.map_or("lib".into(), |(_, provider)| format!("lib{provider}-"));

        if !libraries
            .iter()
            .any(|file| file.starts_with(&start) && file.contains("-rdmav"))
        {
            at_fault.push(rail.device.to_string());
        }
    }
    at_fault.dedup();
    Ok(PROVIDER.blames(
        Grade::Warn,
        "device whose provider library this image lacks",
        &at_fault,
    ))
}

/// The names of the files in the directories where libibverbs looks.
fn libraries() -> Vec<String> {
    let multiarch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    let usual = [&multiarch, "/usr/lib64", "/usr/lib", "/usr/local/lib"].map(PathBuf::from);
    let chosen = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();

    let mut names = Vec::new();
    for directory in env::split_paths(&chosen).chain(usual) {
        let listings = [directory.join("libibverbs"), directory].map(fs::read_dir);
        let entries = listings.into_iter().flatten().flatten().flatten();
        names.extend(entries.map(|entry| entry.file_name().to_string_lossy().into_owned()));
    }
    names
}
