//! Checks that a pod's image has the library through which libibverbs reaches each device.

use std::env;
use std::fs;
use std::path::PathBuf;

use super::finding::{Check, Finding, Grade};
use crate::pod::Rail;
use crate::{Sysfs, files};

const PROVIDER: Check = Check {
    name: "provider",
    remedy: "add the library to the image, with its file in /etc/libibverbs.d. Debian and Ubuntu have \
             both in ibverbs-providers, and Red Hat in libibverbs",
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

    let mut providers = listed_providers();
    providers.retain(|provider| {
        let start = format!("lib{provider}-rdmav");
        libraries.iter().any(|file| file.starts_with(&start))
    });

    let mut at_fault = Vec::new();
    for rail in rails {
        // A scalable function's driver is mlx5_core.sf. For a driver that we do not know, any will do.
        let driver = sysfs.device(&rail.device)?.driver.unwrap_or_default();
        let known = PROVIDERS
            .iter()
            .find(|(name, _)| driver.split('.').next() == Some(name));
        let fits = |provider: &String| known.is_none_or(|(_, wanted)| provider == wanted);
        if !providers.iter().any(fits) {
            at_fault.push(rail.device.to_string());
        }
    }
    at_fault.dedup();
    Ok(PROVIDER
        .blames(
            Grade::Warn,
            "device that lacks its provider library",
            &at_fault,
        )
        .when_ok("this image has a provider library for every device"))
}

/// libibverbs loads only the providers that a variable names, or a line such as `driver mlx5` in its
/// configuration. That is below the prefix that it was built for.
fn listed_providers() -> Vec<String> {
    let mut names = Vec::new();
    for variable in ["RDMAV_DRIVERS", "IBV_DRIVERS"] {
        let list = env::var(variable).unwrap_or_default();
        names.extend(list.split([':', ';']).map(String::from));
    }

    let beside_libraries = library_directories()
        .into_iter()
        .map(|directory| directory.join("../etc"));
    for directory in beside_libraries.chain(["/etc".into()]) {
        for file in files::list(&directory.join("libibverbs.d")).unwrap_or_default() {
            let text = fs::read_to_string(file).unwrap_or_default();
            let lines = text
                .lines()
                .filter_map(|line| line.trim().strip_prefix("driver"));
            names.extend(lines.map(|name| name.trim().to_owned()));
        }
    }

    // A provider can also be named by a path that ends in `libNAME`.
    let plain = |name: String| name.rsplit("/lib").next().map(String::from);
    names.into_iter().filter_map(plain).collect()
}

/// The names of the files in the directories where libibverbs looks.
fn libraries() -> Vec<String> {
    let mut names = Vec::new();
    for directory in library_directories() {
        for listed in [directory.join("libibverbs"), directory] {
            let paths = files::list(&listed).unwrap_or_default();
            names.extend(paths.iter().map(|path| files::name_of(path).to_owned()));
        }
    }
    names
}

fn library_directories() -> Vec<PathBuf> {
    let multiarch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    let usual = [&multiarch, "/usr/lib64", "/usr/lib", "/usr/local/lib"].map(PathBuf::from);
    let chosen = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    env::split_paths(&chosen).chain(usual).collect()
}
