//! The environment variables that name a pod's rails. docs/nri.md lists them.

use std::cmp::Reverse;

use super::ports::Rail;
use crate::error::{Error, Result};
use crate::types::device::DeviceName;

pub(crate) const DEVICES: &str = "RDMA_DEVICES";
const GID_INDEX: &str = "RDMA_GID_INDEX";
const TYPE_OF_SERVICE: &str = "RDMA_TYPE_OF_SERVICE";
const NVSHMEM_DEVICES: &str = "NVSHMEM_HCA_LIST";
const NVSHMEM_PREFIX: &str = "NVSHMEM_HCA_PREFIX";

/// A user's variable, and the one of ours beside which the library would ignore or refuse it.
const CONFLICTS: [(&str, &str); 6] = [
    ("NCCL_IB_ADDR_FAMILY", "NCCL_IB_GID_INDEX"),
    ("NCCL_IB_ADDR_RANGE", "NCCL_IB_GID_INDEX"),
    ("NVSHMEM_IB_ADDR_FAMILY", "NVSHMEM_IB_GID_INDEX"),
    ("NVSHMEM_IB_ADDR_RANGE", "NVSHMEM_IB_GID_INDEX"),
    ("NVSHMEM_HCA_PE_MAPPING", NVSHMEM_DEVICES),
    ("UCX_IB_ROCE_SUBNETS", "UCX_IB_GID_INDEX"),
];

/// A communication library that has variables of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    /// NCCL.
    Nccl,
    /// UCX.
    Ucx,
    /// NVSHMEM.
    Nvshmem,
}

/// What a library calls its variables.
struct LibraryNames {
    devices: &'static str,
    /// What comes before the list of devices.
    devices_prefix: &'static str,
    gid_index: &'static str,
    /// Each library takes the whole byte, as RDMA CM's type of service is.
    traffic_class: &'static str,
}

impl Library {
    /// Every library.
    pub const ALL: [Self; 3] = [Self::Nccl, Self::Ucx, Self::Nvshmem];

    /// Reads a list such as `nccl,ucx`, or `none`.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        let mut libraries = Vec::new();

        for word in text.split(',') {
            let library = match word.trim().to_ascii_lowercase().as_str() {
                "nccl" => Self::Nccl,
                "ucx" => Self::Ucx,
                "nvshmem" => Self::Nvshmem,
                "none" | "" => continue,
                _ => {
                    let rule = "any of nccl, ucx and nvshmem, with commas between them, or none";
                    return Err(Error::invalid("list of libraries", text, rule));
                }
            };
            if !libraries.contains(&library) {
                libraries.push(library);
            }
        }
        Ok(libraries)
    }

    fn names(self) -> LibraryNames {
        match self {
            Self::Nccl => LibraryNames {
                devices: "NCCL_IB_HCA",
                // Without this, NCCL takes mlx5_1 for a prefix, which mlx5_10 has too.
                devices_prefix: "=",
                gid_index: "NCCL_IB_GID_INDEX",
                traffic_class: "NCCL_IB_TC",
            },
            Self::Ucx => LibraryNames {
                devices: "UCX_NET_DEVICES",
                devices_prefix: "",
                gid_index: "UCX_IB_GID_INDEX",
                traffic_class: "UCX_IB_TRAFFIC_CLASS",
            },
            Self::Nvshmem => LibraryNames {
                devices: NVSHMEM_DEVICES,
                devices_prefix: "",
                gid_index: "NVSHMEM_IB_GID_INDEX",
                traffic_class: "NVSHMEM_IB_TRAFFIC_CLASS",
            },
        }
    }
}

/// The variables for a pod's rails.
#[derive(Debug, Default)]
pub struct Variables {
    /// Each name and value. A value holds only letters, digits and `_ . - : , =`.
    pub values: Vec<(&'static str, String)>,
    /// Why something is left out, or is not right for every rail.
    pub warnings: Vec<String>,
}

impl Variables {
    /// Our own variables, and then those of each library. There are none without a rail.
    pub fn of(rails: &[Rail], libraries: &[Library]) -> Self {
        let mut variables = Self::default();
        let rails = variables.with_plain_names(rails);
        if rails.is_empty() {
            return variables;
        }

        let labels: Vec<String> = rails.iter().map(label).collect();
        let devices = labels.join(",");
        let tos = variables.commonest_tos(&rails);
        let mut gid_index = variables.common_gid_index(&rails);
        variables.set(DEVICES, Some(&devices));
        variables.set(GID_INDEX, gid_index);
        variables.set(TYPE_OF_SERVICE, tos);

        // A link-local GID reaches no other subnet. A library that chooses for itself does so when the
        // job starts, by when the interface may have its address.
        if gid_index.is_some()
            && let Some(rail) = rails.iter().find(|rail| rail.gid_is_link_local)
        {
            gid_index = None;
            variables.warnings.push(format!(
                "the GID index is left to the libraries, because the interface of {} has only a \
                 link-local address so far",
                label(rail)
            ));
        }

        for library in libraries {
            let names = library.names();
            variables.set(
                names.devices,
                Some(format!("{}{devices}", names.devices_prefix)),
            );
            variables.set(names.gid_index, gid_index);
        }

        // Without its variable a library's traffic is outside the network's class, so all get that.
        let is_asked_for = rails.iter().any(|rail| rail.tos_is_the_networks);
        for library in Library::ALL {
            if is_asked_for || libraries.contains(&library) {
                variables.set(library.names().traffic_class, tos);
            }
        }
        if libraries.contains(&Library::Nvshmem) {
            variables.set(NVSHMEM_PREFIX, nvshmem_prefix(&rails));
        }
        variables
    }

    /// The name, if it is that of a variable which we set or yield to.
    pub(crate) fn known_name(name: &[u8]) -> Option<&'static str> {
        let of_libraries = Library::ALL.into_iter().flat_map(|library| {
            let names = library.names();
            [names.devices, names.gid_index, names.traffic_class]
        });
        [DEVICES, GID_INDEX, TYPE_OF_SERVICE, NVSHMEM_PREFIX]
            .into_iter()
            .chain(of_libraries)
            .chain(CONFLICTS.map(|(theirs, _)| theirs))
            .find(|known| known.as_bytes() == name)
    }

    /// Leaves out each variable that the user has set, and each that would override another of the
    /// user's.
    pub fn yield_to_user(&mut self, is_set: impl Fn(&str) -> bool) {
        self.values.retain(|(name, _)| !is_set(name));
        self.avoid_conflicts(is_set);
    }

    /// Leaves out each variable that would override a differently named one of the user's.
    pub fn avoid_conflicts(&mut self, is_set: impl Fn(&str) -> bool) {
        for (theirs, ours) in CONFLICTS {
            if is_set(theirs) {
                self.values.retain(|(name, _)| *name != ours);
            }
        }
    }

    fn set(&mut self, name: &'static str, value: Option<impl ToString>) {
        if let Some(value) = value {
            self.values.push((name, value.to_string()));
        }
    }

    /// A pod can give its device a name that would split a list, or mean something to a shell.
    fn with_plain_names(&mut self, rails: &[Rail]) -> Vec<Rail> {
        let mut plain = Vec::new();

        for rail in rails {
            match DeviceName::portable(rail.device.as_str()) {
                Ok(_) => plain.push(rail.clone()),
                Err(error) => self
                    .warnings
                    .push(format!("a device is left out, because {error}")),
            }
        }
        plain
    }

    /// The libraries use one index for all devices, InfiniBand's too, where it would be wrong.
    fn common_gid_index(&mut self, rails: &[Rail]) -> Option<u32> {
        let first = rails.first()?.gid_index;
        let index = first.filter(|_| rails.iter().all(|rail| rail.gid_index == first));

        if index.is_none() && rails.iter().any(|rail| rail.is_roce) {
            self.warnings.push(format!(
                "the GID index is left to the libraries, because no one RoCE v2 index serves every \
                 rail: {}",
                describe_each(rails, |rail| rail.gid_index)
            ));
        }
        index
    }

    /// The libraries use one class for all devices. Without any, all their traffic would be outside
    /// the lossless class, so they get that of the most rails.
    fn commonest_tos(&mut self, rails: &[Rail]) -> Option<u8> {
        let mut roce_rails = rails.to_vec();
        roce_rails.retain(|rail| rail.is_roce);
        let unless_0 = |rail: &Rail| rail.tos.filter(|tos| *tos != 0);
        let count = |tos| roce_rails.iter().filter(|rail| rail.tos == tos).count();

        // In a tie, a class that a network asks for wins over the host's, and then the first rail's.
        let with_class = roce_rails.iter().filter(|rail| unless_0(rail).is_some());
        let class = with_class
            .min_by_key(|rail| Reverse((count(rail.tos), rail.tos_is_the_networks)))?
            .tos?;

        if count(Some(class)) < roce_rails.len() {
            self.warnings.push(format!(
                "the libraries use the traffic class {class} on every rail, though the rails' types of \
                 service differ: {}",
                describe_each(&roce_rails, unless_0)
            ));
        }
        Some(class)
    }
}

fn label(rail: &Rail) -> String {
    format!("{}:{}", rail.device, rail.port)
}

/// What all the rails' names start with, if that is needed. By default NVSHMEM's IBGDA transport skips
/// a device whose name lacks `mlx5`.
fn nvshmem_prefix(rails: &[Rail]) -> Option<&str> {
    let names = || rails.iter().map(|rail| rail.device.as_str());
    let mut prefix = names().find(|name| !name.contains("mlx5"))?;

    while !names().all(|name| name.starts_with(prefix)) {
        prefix = prefix.get(..prefix.len().checked_sub(1)?)?;
    }
    Some(prefix)
}

fn describe_each<T: ToString>(rails: &[Rail], value: impl Fn(&Rail) -> Option<T>) -> String {
    let mut parts = Vec::new();
    for rail in rails {
        let value = value(rail).map_or("none".into(), |value| value.to_string());
        parts.push(format!("{} has {value}", label(rail)));
    }
    parts.join(", ")
}

fn inherited(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?;
    (!value.is_empty()).then(|| value.to_string_lossy().into_owned())
}

/// The devices in the caller's `RDMA_DEVICES`, if that is set.
pub(super) fn inherited_devices() -> Result<Option<Vec<DeviceName>>> {
    let Some(list) = inherited(DEVICES) else {
        return Ok(None);
    };

    let mut names = Vec::new();
    for entry in list.split(',') {
        let name = entry.split_once(':').map_or(entry, |(name, _)| name);
        let Ok(name) = name.parse() else {
            return Err(Error::invalid(
                DEVICES,
                &list,
                "a list such as mlx5_2:1,mlx5_3:1",
            ));
        };
        names.push(name);
    }
    Ok(Some(names))
}

/// The caller's `RDMA_TYPE_OF_SERVICE`, if that is set.
pub(super) fn inherited_tos() -> Result<Option<u8>> {
    let Some(text) = inherited(TYPE_OF_SERVICE) else {
        return Ok(None);
    };
    match text.parse() {
        Ok(tos) => Ok(Some(tos)),
        Err(_) => Err(Error::invalid(TYPE_OF_SERVICE, &text, "0 to 255")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn roce(device: &str, gid_index: Option<u32>, tos: Option<u8>) -> Rail {
        Rail {
            device: device.parse().unwrap(),
            port: 1,
            is_roce: true,
            gid_index,
            gid_is_link_local: gid_index == Some(1),
            tos,
            tos_is_the_networks: false,
        }
    }

    fn asking(device: &str, tos: u8) -> Rail {
        Rail {
            tos_is_the_networks: true,
            ..roce(device, Some(3), Some(tos))
        }
    }

    fn infiniband(device: &str) -> Rail {
        Rail {
            is_roce: false,
            ..roce(device, None, None)
        }
    }

    /// The variables for NCCL, other than the lists of devices and our own GID index, and the warnings.
    fn outcome(rails: &[Rail]) -> (String, String) {
        let variables = Variables::of(rails, &[Library::Nccl]);
        let mut assignments = Vec::new();
        for (name, value) in variables.values {
            if ![DEVICES, GID_INDEX, "NCCL_IB_HCA"].contains(&name) {
                assignments.push(format!("{name}={value}"));
            }
        }
        (assignments.join(" "), variables.warnings.join("; "))
    }

    #[test]
    fn the_index_is_that_of_every_rail_and_the_class_that_of_most() {
        let cases = [
            (
                vec![roce("a", Some(3), Some(0)), roce("b", Some(3), None)],
                "NCCL_IB_GID_INDEX=3",
                "",
            ),
            (
                vec![roce("a", Some(3), None), roce("b", Some(5), None)],
                "",
                "a:1 has 3, b:1 has 5",
            ),
            (vec![roce("a", None, None)], "", "a:1 has none"),
            (
                vec![roce("a", Some(1), None)],
                "",
                "a:1 has only a link-local address so far",
            ),
            (vec![infiniband("a"), infiniband("b")], "", ""),
            (
                vec![roce("a", Some(3), Some(96)), infiniband("b")],
                "RDMA_TYPE_OF_SERVICE=96 NCCL_IB_TC=96",
                "a:1 has 3, b:1 has none",
            ),
            (
                vec![roce("a", Some(3), Some(0)), roce("b", Some(3), Some(96))],
                "RDMA_TYPE_OF_SERVICE=96 NCCL_IB_GID_INDEX=3 NCCL_IB_TC=96",
                "differ: a:1 has none, b:1 has 96",
            ),
            (
                vec![roce("b", Some(3), Some(32)), asking("a", 96)],
                "RDMA_TYPE_OF_SERVICE=96 NCCL_IB_GID_INDEX=3 NCCL_IB_TC=96 UCX_IB_TRAFFIC_CLASS=96 \
                 NVSHMEM_IB_TRAFFIC_CLASS=96",
                "differ: b:1 has 32, a:1 has 96",
            ),
            (
                vec![
                    asking("storage", 32),
                    roce("a", Some(3), Some(96)),
                    roce("b", Some(3), Some(96)),
                ],
                "RDMA_TYPE_OF_SERVICE=96 NCCL_IB_GID_INDEX=3 NCCL_IB_TC=96 UCX_IB_TRAFFIC_CLASS=96 \
                 NVSHMEM_IB_TRAFFIC_CLASS=96",
                "differ: storage:1 has 32, a:1 has 96, b:1 has 96",
            ),
            (
                vec![asking("a", 96), asking("b", 32)],
                "RDMA_TYPE_OF_SERVICE=96 NCCL_IB_GID_INDEX=3 NCCL_IB_TC=96 UCX_IB_TRAFFIC_CLASS=96 \
                 NVSHMEM_IB_TRAFFIC_CLASS=96",
                "differ: a:1 has 96, b:1 has 32",
            ),
            (
                vec![asking("storage", 32), asking("a", 96), asking("b", 96)],
                "RDMA_TYPE_OF_SERVICE=96 NCCL_IB_GID_INDEX=3 NCCL_IB_TC=96 UCX_IB_TRAFFIC_CLASS=96 \
                 NVSHMEM_IB_TRAFFIC_CLASS=96",
                "differ: storage:1 has 32, a:1 has 96, b:1 has 96",
            ),
        ];

        for (rails, assignments, warning) in cases {
            let (set, warnings) = outcome(&rails);
            assert_eq!(set, assignments, "{rails:?}");
            assert!(warnings.ends_with(warning), "{warnings}");
            assert_eq!(warnings.is_empty(), warning.is_empty(), "{warnings}");
        }
    }

    #[test]
    fn nvshmem_is_told_of_names_without_mlx5_and_keeps_the_users_mapping() {
        let value = |names: [&str; 2], users: &str, wanted: &str| {
            let mut variables = Variables::of(&names.map(infiniband), &[Library::Nvshmem]);
            variables.yield_to_user(|name| name == users);
            let mut values = variables.values.into_iter();
            values.find_map(|(name, value)| (name == wanted).then_some(value))
        };

        for (names, prefix) in [
            (["mlx5_0", "my_mlx5"], None),
            (["rocep59s0", "rocep94s0"], Some("rocep")),
            (["mlx5_0", "rail1"], Some("")),
        ] {
            assert_eq!(value(names, "", "NVSHMEM_HCA_PREFIX").as_deref(), prefix);
        }
        for (users, list) in [("", Some("a:1,b:1")), ("NVSHMEM_HCA_PE_MAPPING", None)] {
            assert_eq!(value(["a", "b"], users, NVSHMEM_DEVICES).as_deref(), list);
        }
    }

    #[test]
    fn a_name_that_a_shell_would_run_is_left_out() {
        let variables = Variables::of(&[infiniband("$(reboot)"), infiniband("b")], &[]);
        assert_eq!(variables.values, [(DEVICES, "b:1".to_owned())]);
        assert_eq!(variables.warnings.len(), 1);
    }

    #[test]
    fn a_list_of_libraries_is_read_leniently_but_never_guessed() {
        assert_eq!(
            Library::parse_list(" NCCL, ucx,nccl,nvshmem").unwrap(),
            Library::ALL
        );
        assert_eq!(Library::parse_list("none").unwrap(), []);
        assert!(Library::parse_list("nccl ucx").is_err());
    }
}
