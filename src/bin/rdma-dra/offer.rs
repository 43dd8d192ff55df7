//! Makes the devices of our slices from a scan. This does no I/O.
//!
//! Taints and capacities are off before Kubernetes 1.36, so we need neither. A device that cannot
//! serve is left out, and a shared one is listed once for each share.

use std::collections::BTreeMap;

use k8s_openapi::api::resource::v1::{Device, DeviceAttribute};
use rdma_cni::{BusId, LinkLayer, Reservation};

use crate::scan::{Scan, Scanned};

/// Kubernetes' limit on an attribute's text.
const MAX_TEXT_BYTES: usize = 64;
const SHARE: &str = "-share-";

pub struct Offering {
    pub shares: u8,
    pub resource_name: String,
}

impl Offering {
    /// The scheduler takes the first that fits, so every device's first share comes before any second.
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

        let unknown = Scanned::default();
        let describe = |(name, bus): (String, BusId)| Device {
            attributes: Some(self.attributes(
                &name,
                &bus,
                scan.devices.get(&bus).unwrap_or(&unknown),
            )),
            name,
            ..Device::default()
        };
        let mut devices = Vec::from_iter(listed.into_iter().map(describe));
        devices.sort_by_key(|device| share_of(&device.name));
        devices
    }

    fn attributes(
        &self,
        name: &str,
        bus: &BusId,
        scanned: &Scanned,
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

        let attributes = [
            (
                "resource.kubernetes.io/pciBusID",
                text(bus.is_pci().then_some(bus)),
            ),
            (
                "resource.kubernetes.io/pcieRoot",
                text(place.map(|place| &place.root)),
            ),
            (
                "resource.kubernetes.io/numaNode",
                number(place.and_then(|place| place.numa_node).map(i64::from)),
            ),
            ("k8s.cni.cncf.io/deviceID", text(Some(bus))),
            (
                "k8s.cni.cncf.io/resourceName",
                text(Some(&self.resource_name)),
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
            ("rateGbps", number(gigabits)),
            ("share", number(Some(share_of(name)))),
            ("healthy", flag(facts.is_some_and(|facts| facts.is_healthy))),
        ];
        attributes
            .into_iter()
            .filter_map(|(key, value)| Some((key.into(), value?)))
            .collect()
    }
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

/// Other programs make reservations too, and give their devices names of their own.
pub fn is_ours(reservation: &Reservation) -> bool {
    let is_from_a_slice = |(name, bus): (&String, &BusId)| without_share(name) == name_of(bus);
    reservation.devices.iter().any(is_from_a_slice)
}

fn share_of(name: &str) -> i64 {
    let digits = name.split_once(SHARE).map(|(_, digits)| digits);
    digits.and_then(|digits| digits.parse().ok()).unwrap_or(0)
}

/// The name of a share's device, or any other name as it is.
pub fn without_share(name: &str) -> &str {
    name.split_once(SHARE).map_or(name, |(device, _)| device)
}

/// Checks an attribute's text from the command line.
pub fn attribute_text(text: &str) -> Result<String, &'static str> {
    match text.len() {
        1..=MAX_TEXT_BYTES => Ok(text.into()),
        _ => Err("it must have 1 to 64 characters"),
    }
}

/// A longer text would have the API server refuse the whole slice.
fn text(value: Option<impl ToString>) -> Option<DeviceAttribute> {
    let string = Some(attribute_text(&value?.to_string()).ok()?);
    Some(DeviceAttribute {
        string,
        ..DeviceAttribute::default()
    })
}

fn number(int: Option<i64>) -> Option<DeviceAttribute> {
    int.map(|_| DeviceAttribute {
        int,
        ..DeviceAttribute::default()
    })
}

fn flag(value: bool) -> Option<DeviceAttribute> {
    Some(DeviceAttribute {
        bool: Some(value),
        ..DeviceAttribute::default()
    })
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
    fn a_text_that_would_spoil_the_slice_is_left_out() {
        assert!(text(Some("x".repeat(64))).is_some());
        assert!(text(Some("x".repeat(65))).is_none());
    }
}
