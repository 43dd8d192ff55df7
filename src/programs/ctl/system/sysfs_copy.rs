//! A copy of the parts of sysfs that are about RDMA, with its links, so that it reads like the real
//! one. Only the files that are named here are copied: others can be slow, or hold a serial number.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use nix::errno::Errno;

use crate::error::Result;
use crate::kernel::sysfs::{Gid, Managed, NVSWITCH_FIELD, Sysfs, device_directory};
use crate::kernel::tree::Tree;
use crate::node::NodeDevice;

/// A directory, and the paths in it with spaces between them. A `*` stands for any one name.
type Part<'a> = (&'a str, &'a str);

const OF_NODE: [Part<'_>; 9] = [
    ("module/ib_core", "parameters/netns_mode initstate taint"),
    ("module/mlx5_core", "version"),
    ("class/misc/rdma_cm", "dev"),
    ("class/infiniband_verbs/*", "ibdev dev device/infiniband"),
    ("class/infiniband_mad/*", "ibdev dev port"),
    (
        "bus/pci/devices/*",
        "class vendor device numa_node driver physfn",
    ),
    ("bus/auxiliary/devices/*", "driver"),
    ("class", "infiniband"),
    ("devices", "virtual"),
];
const OF_INTERFACE: &str = "type address mtu flags operstate phys_port_name device";
const OF_DEVICE: &str = "node_type node_guid sys_image_guid fw_ver board_id hca_type \
    tc/*/traffic_class device/driver device/physfn device/numa_node device/current_link_speed \
    device/current_link_width device/max_link_speed device/max_link_width";
const OF_PORT: &str = "state phys_state rate link_layer lid cap_mask gids";
const COUNTERS: &str =
    "hw_counters/* ports/*/counters/* ports/*/counters_ext/* ports/*/hw_counters/*";

pub enum SysfsEntry {
    Directory,
    File(String),
    Link(PathBuf),
}

/// What could not be read is left out, as a counter that a driver refuses.
#[derive(Default)]
pub struct SysfsCopy {
    /// By paths that have no link in them.
    pub entries: BTreeMap<PathBuf, SysfsEntry>,
}

impl SysfsCopy {
    /// What is not about one device.
    pub fn add_node(&mut self, sysfs: &Sysfs) {
        for part in OF_NODE {
            self.add(sysfs.tree(), part);
        }
        self.add(sysfs.tree(), ("class/net/*", OF_INTERFACE));
    }

    pub fn add_device(&mut self, sysfs: &Sysfs, node_device: &NodeDevice) -> Result<()> {
        let device = &node_device.name;
        let (tree, directory) = (sysfs.tree(), device_directory(device));
        self.add(tree, (&directory, OF_DEVICE));
        if sysfs.manages(device)? == Some(Managed::NvSwitches) {
            // The rest of that file has a serial number.
            for path in self.follow(tree, PathBuf::new(), &format!("{directory}/device/vpd")) {
                self.entries
                    .insert(path, SysfsEntry::File(NVSWITCH_FIELD.into()));
            }
        } else if sysfs.shows_counters(device)? {
            self.add(tree, (&directory, COUNTERS));
        }

        for port in sysfs.ports(device)? {
            let port_directory = format!("{directory}/ports/{port}");
            self.add(tree, (&port_directory, OF_PORT));
            self.add_gids(tree, &port_directory, &node_device.gids(sysfs, port)?);
            for (slot, _) in sysfs.pkeys(device, port)? {
                self.add(tree, (&port_directory, &format!("pkeys/{slot}")));
            }
        }

        if let Some(bus) = sysfs.bus_of(device)? {
            self.add(
                tree,
                (&format!("bus/{}/devices", bus.bus_name()), bus.as_str()),
            );
            for interface in sysfs.interfaces_on(&bus)? {
                self.add(tree, (&format!("class/net/{interface}"), OF_INTERFACE));
            }
        }
        Ok(())
    }

    /// No one reader need see the whole table, so its files are written from what all have seen.
    fn add_gids(&mut self, tree: &Tree, port_directory: &str, gids: &[Gid]) {
        // Most of a table's hundreds of slots are unused, so those after the last used one are left out.
        for slot in 0..=gids.last().map_or(0, |last| last.index) {
            self.add(tree, (port_directory, &format!("gids/{slot}")));
        }

        for directory in self.follow(tree, PathBuf::new(), port_directory) {
            for gid in gids {
                let groups = gid.gid.segments().map(|group| format!("{group:04x}"));
                for (table, text) in [
                    ("gids", Some(groups.join(":"))),
                    ("gid_attrs/types", gid.gid_type.map(|kind| kind.to_string())),
                    ("gid_attrs/ndevs", gid.interface.clone()),
                ] {
                    let path = directory.join(format!("{table}/{}", gid.index));
                    self.entries
                        .extend(text.map(|text| (path, SysfsEntry::File(text))));
                }
            }
        }
    }

    fn add(&mut self, tree: &Tree, (directory, paths): Part<'_>) {
        for start in self.follow(tree, PathBuf::new(), directory) {
            for path in paths.split_whitespace() {
                for found in self.follow(tree, start.clone(), path) {
                    let entry = match tree.read_exactly(&found.to_string_lossy()) {
                        Ok(text) => SysfsEntry::File(text),
                        Err(error) if error.is(Errno::EISDIR) => SysfsEntry::Directory,
                        Err(_) => continue,
                    };
                    self.entries.insert(found, entry);
                }
            }
        }
    }

    /// The paths that a pattern leads to. Each link on the way is copied.
    fn follow(&mut self, tree: &Tree, start: PathBuf, pattern: &str) -> Vec<PathBuf> {
        let mut reached = vec![start];
        for step in pattern.split('/') {
            let mut next = Vec::new();
            for directory in &reached {
                let names = match step {
                    "*" => tree.list(&directory.to_string_lossy()).unwrap_or_default(),
                    name => vec![name.into()],
                };
                next.extend(names.iter().map(|name| self.enter(tree, directory, name)));
            }
            reached = next;
        }
        reached
    }

    fn enter(&mut self, tree: &Tree, directory: &Path, name: &str) -> PathBuf {
        let path = directory.join(name);
        let Ok(Some(target)) = tree.link_target(&path.to_string_lossy()) else {
            return path;
        };

        // sysfs writes each link as some steps up, and then steps down through real directories.
        let mut real = directory.to_owned();
        for component in target.components() {
            match component {
                Component::ParentDir => drop(real.pop()),
                other => real.push(other),
            }
        }
        self.entries.insert(path, SysfsEntry::Link(target));
        real
    }
}
