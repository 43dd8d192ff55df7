//! Makes the devices of our slices from a scan. This does no I/O.
//!
//! Taints and capacities are off before Kubernetes 1.36, so we need neither. A device that cannot
//! serve is left out, and a shared one is listed once for each share.

use std::collections::BTreeMap;

use k8s_openapi::api::resource::v1::{Device, DeviceAttribute};
use rdma_cni::{BusId, LinkLayer, Reservation};

use crate::scan::{Scan, Scanned};
use crate::selection::{Selection, attribute_text};

const SHARE: &str = "-share-";

pub struct Offering {
    pub selections: Vec<Selection>,
    pub shares: u8,
    /// For the devices whose selection has none.
    pub resource_name: String,
}

impl Offering {
    /// The scheduler takes the first that fits, so every adapter's first share comes before any second.
    pub fn devices(&self, scan: &Scan) -> Vec<Device> {
        // A claimed device has to stay, whatever has become of it.
        let mut listed = scan.claimed.clone();
        for (bus, _) in scan
            .devices
            .iter()
            .filter(|(_, scanned)| scanned.obstacle.is_none())
        {
            let name = name_of(bus);
            if scan.is_shared {
                listed.extend(
                    (0..self.shares).map(|share| (format!("{name}{SHARE}{share}"), bus.clone())),
                );
            } else {
                listed.insert(name, bus.clone());
            }
        }

        let ranks = ranks_on_adapters(scan);
        let unknown = Scanned::default();
        let mut devices = Vec::new();
        for (name, bus) in listed {
            let (rank, functions) = ranks.get(&bus).copied().unwrap_or((0, 1));
            let share = share_of(&name) * functions + rank;
            let device = Device {
                attributes: Some(self.attributes(
                    &bus,
                    scan.devices.get(&bus).unwrap_or(&unknown),
                    share,
                )),
                name,
                ..Device::default()
            };
            devices.push((share, device));
        }

        devices.sort_by_key(|(share, _)| *share);
        devices.into_iter().map(|(_, device)| device).collect()
    }

    /// A selector that names an attribute which one device lacks is an error for the whole cluster. So
    /// each has all of our own. A standard one that is unknown must not match another's, and is left out.
    fn attributes(
        &self,
        bus: &BusId,
        scanned: &Scanned,
        share: i64,
    ) -> BTreeMap<String, DeviceAttribute> {
        let (place, facts) = (scanned.place.as_ref(), scanned.facts.as_ref());
        let link_layer = facts
            .and_then(|facts| facts.link_layer)
            .map(|layer| match layer {
                LinkLayer::InfiniBand => "InfiniBand",
                _ => "Ethernet",
            });
        let gigabits =
            facts.and_then(|facts| i64::try_from(facts.bits_per_second? / 1_000_000_000).ok());
        let selection = self.selections.iter().find(|selection| selection.fits(bus));
        let resource_name = selection.and_then(|selection| selection.resource_name.as_ref());

        let mut attributes = vec![
            ("k8s.cni.cncf.io/deviceID", text(Some(bus))),
            (
                "k8s.cni.cncf.io/resourceName",
                text(resource_name.or(Some(&self.resource_name))),
            ),
            ("busID", text(Some(bus))),
            (
                "physicalFunction",
                text(place.and_then(|place| place.physical_function.as_ref())),
            ),
            ("name", text(facts.map(|facts| &facts.host_name))),
            (
                "driver",
                text(facts.and_then(|facts| facts.driver.as_ref())),
            ),
            ("linkLayer", text(link_layer)),
            ("rateGbps", number(gigabits.unwrap_or(0))),
            ("share", number(share)),
            ("healthy", flag(facts.is_some_and(|facts| facts.is_healthy))),
        ];
        if bus.is_pci() {
            attributes.push(("resource.kubernetes.io/pciBusID", text(Some(bus))));
        }
        if let Some(place) = place {
            attributes.push(("resource.kubernetes.io/pcieRoot", text(Some(&place.root))));
            let numa_node = place.numa_node.map(|node| number(node.into()));
            attributes.extend(numa_node.map(|node| ("resource.kubernetes.io/numaNode", node)));
        }
        attributes
            .into_iter()
            .map(|(key, value)| (key.into(), value))
            .collect()
    }
}

/// Each function's place among those of its adapter, and how many those are. In exclusive mode a PF
/// that has functions is not offered, and takes no place.
fn ranks_on_adapters(scan: &Scan) -> BTreeMap<&BusId, (i64, i64)> {
    let mut adapters: BTreeMap<&BusId, Vec<&BusId>> = BTreeMap::new();
    for (bus, scanned) in &scan.devices {
        let pf = scanned
            .place
            .as_ref()
            .and_then(|place| place.physical_function.as_ref());
        adapters.entry(pf.unwrap_or(bus)).or_default().push(bus);
    }

    let mut ranks = BTreeMap::new();
    for (adapter, mut functions) in adapters {
        functions.retain(|bus| scan.is_shared || *bus != adapter);
        let count = i64::try_from(functions.len()).unwrap_or(i64::MAX);
        ranks.extend(
            functions
                .into_iter()
                .zip((0..count).map(|rank| (rank, count))),
        );
    }
    ranks
}

/// A bus device's name in a slice, which must be a DNS label: `pci-0000-3b-00-0`.
pub fn name_of(bus: &BusId) -> String {
    let kind = if bus.is_pci() { "pci" } else { "aux" };
    let id = bus
        .as_str()
        .to_ascii_lowercase()
        .replace([':', '.', '_'], "-");
    format!("{kind}-{id}")
}

/// Other programs make reservations too, and give their devices names of their own. One of ours has
/// none once its claim is deallocated.
pub fn is_ours(reservation: &Reservation) -> bool {
    let is_from_a_slice = |(name, bus): (&String, &BusId)| without_share(name) == name_of(bus);
    reservation.devices.iter().all(is_from_a_slice)
}

fn share_of(name: &str) -> i64 {
    let digits = name.split_once(SHARE).map(|(_, digits)| digits);
    digits.and_then(|digits| digits.parse().ok()).unwrap_or(0)
}

/// The name of a share's device, or any other name as it is.
pub fn without_share(name: &str) -> &str {
    name.split_once(SHARE).map_or(name, |(device, _)| device)
}

/// It is empty for what is unknown, and for a text so long that the API server would refuse the slice.
fn text(value: Option<impl ToString>) -> DeviceAttribute {
    let fitting = value.and_then(|value| attribute_text(&value.to_string()).ok());
    DeviceAttribute {
        string: Some(fitting.unwrap_or_default()),
        ..DeviceAttribute::default()
    }
}

fn number(value: i64) -> DeviceAttribute {
    DeviceAttribute {
        int: Some(value),
        ..DeviceAttribute::default()
    }
}

fn flag(value: bool) -> DeviceAttribute {
    DeviceAttribute {
        bool: Some(value),
        ..DeviceAttribute::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: &str = "0000:3b:00.0";
    const SECOND: &str = "0000:3b:00.1";

    fn scan_of(buses: &[&str]) -> Scan {
        let scanned = |bus: &&str| (bus.parse().unwrap(), Scanned::default());
        Scan {
            devices: buses.iter().map(scanned).collect(),
            ..Scan::default()
        }
    }

    fn offer(scan: &Scan) -> Vec<Device> {
        let offering = Offering {
            selections: vec![
                format!("example.com/rail1={SECOND}").parse().unwrap(),
                "*".parse().unwrap(),
            ],
            shares: 2,
            resource_name: "example.com/rdma".into(),
        };
        offering.devices(scan)
    }

    fn names(scan: &Scan) -> Vec<String> {
        offer(scan).into_iter().map(|device| device.name).collect()
    }

    #[test]
    fn a_device_that_cannot_serve_is_listed_only_while_it_is_claimed() {
        let mut scan = scan_of(&[FIRST, SECOND]);
        let first: BusId = FIRST.parse().unwrap();
        scan.devices.get_mut(&first).unwrap().obstacle = Some("its port is down".into());
        assert_eq!(names(&scan), ["pci-0000-3b-00-1"]);

        scan.claimed.insert(name_of(&first), first);
        assert_eq!(names(&scan), ["pci-0000-3b-00-0", "pci-0000-3b-00-1"]);
    }

    #[test]
    fn a_claimed_device_that_has_been_removed_is_listed_as_unhealthy() {
        let mut scan = Scan::default();
        scan.claimed
            .insert("pci-0000-3b-00-0".into(), FIRST.parse().unwrap());

        let attributes = offer(&scan).remove(0).attributes.unwrap();
        assert_eq!(attributes["healthy"].bool, Some(false));
        assert_eq!(attributes["busID"].string.as_deref(), Some(FIRST));
    }

    #[test]
    fn every_first_share_comes_before_any_second() {
        let mut scan = scan_of(&[FIRST, SECOND]);
        scan.is_shared = true;
        assert_eq!(
            names(&scan),
            [
                "pci-0000-3b-00-0-share-0",
                "pci-0000-3b-00-1-share-0",
                "pci-0000-3b-00-0-share-1",
                "pci-0000-3b-00-1-share-1"
            ]
        );
    }

    #[test]
    fn a_scalable_function_has_a_dns_label_and_no_pci_address() {
        let device = offer(&scan_of(&["mlx5_core.sf.2"])).remove(0);
        assert_eq!(device.name, "aux-mlx5-core-sf-2");
        assert!(
            !device
                .attributes
                .unwrap()
                .contains_key("resource.kubernetes.io/pciBusID")
        );
    }

    #[test]
    fn a_text_that_would_spoil_the_slice_is_left_empty() {
        assert_eq!(text(Some("x".repeat(64))).string.unwrap().len(), 64);
        assert_eq!(text(Some("x".repeat(65))).string.unwrap(), "");
    }

    #[test]
    fn a_device_of_which_nothing_is_known_has_all_of_our_attributes() {
        let attributes = offer(&scan_of(&[FIRST])).remove(0).attributes.unwrap();

        assert_eq!(attributes["rateGbps"].int, Some(0));
        for name in ["physicalFunction", "name", "driver", "linkLayer"] {
            assert_eq!(attributes[name].string.as_deref(), Some(""));
        }
    }

    #[test]
    fn the_first_pattern_that_fits_gives_the_resource_name() {
        let resource_name = |device: Device| {
            let attributes = device.attributes.unwrap();
            attributes["k8s.cni.cncf.io/resourceName"]
                .string
                .clone()
                .unwrap()
        };
        let names = offer(&scan_of(&[FIRST, SECOND]))
            .into_iter()
            .map(resource_name);
        assert_eq!(
            Vec::from_iter(names),
            ["example.com/rdma", "example.com/rail1"]
        );
    }
}
