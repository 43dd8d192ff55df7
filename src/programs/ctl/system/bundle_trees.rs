//! The sysfs trees of an unpacked bundle: the host's in `sys`, and that of each device which is in a pod
//! in `pods/*/sys`. Each tree by itself looks like a host's.

use std::path::{Path, PathBuf};

use crate::{Inventory, NodeDevice, Place, Sysfs, files};

pub const OF_HOST: &str = "sys";
const OF_PODS: &str = "pods";

/// The path of a device's tree in the bundle.
pub fn path_of(device: &NodeDevice) -> String {
    match (&device.place, device.index) {
        (Place::Host, _) | (_, None) => OF_HOST.into(),
        (_, Some(index)) => format!("{OF_PODS}/{}-{index}/sys", device.host_name),
    }
}

/// As [`Inventory::of_sysfs`], but a device that a bundle shows in a pod has that pod's tree as its place.
pub fn inventory(root: &Path) -> crate::Result<Inventory> {
    let mut inventory = Inventory::of_sysfs(root)?;
    let root = root.canonicalize().unwrap_or(root.into());
    let pods = root.ancestors().nth(2);
    let is_a_pods =
        pods.is_some_and(|pods| pods.ends_with(OF_PODS) && pods.with_file_name(OF_HOST).is_dir());

    for device in &mut inventory.devices {
        let tree = match device.place {
            Place::Host => is_a_pods.then(|| root.clone()),
            _ => find_tree(&root.with_file_name(OF_PODS), device),
        };
        if let Some(path) = tree {
            device.place = Place::Namespace { path, inode: 0 };
        }
    }
    Ok(inventory)
}

fn find_tree(pods: &Path, device: &NodeDevice) -> Option<PathBuf> {
    let has_the_device = |tree: &PathBuf| {
        let info = Sysfs::open(tree).and_then(|sysfs| sysfs.device(&device.name));
        info.is_ok_and(|info| info.bus_id == device.bus_id)
    };
    let mut trees = files::list(pods)
        .ok()?
        .into_iter()
        .map(|pod| pod.join("sys"));
    trees.find(has_the_device)
}
