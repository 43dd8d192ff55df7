//! Reads each device that the operator lets us publish, wherever it is. This blocks.

use std::collections::BTreeMap;

use rdma_cni::{
    BusId, DeviceName, LinkLayer, NamespaceMode, Node, NodeDevice, PciPlace, Port, Sysfs,
};

use crate::error::Result;
use crate::offer::is_ours;
use crate::selection::Selection;

#[derive(Default)]
pub struct Scan {
    pub is_shared: bool,
    pub devices: BTreeMap<BusId, Scanned>,
    /// The devices of the claims that are prepared, by their names in a slice.
    pub claimed: BTreeMap<String, BusId>,
}

#[derive(Default)]
pub struct Scanned {
    pub place: Option<PciPlace>,
    /// `None` if the device cannot be read just now.
    pub facts: Option<DeviceFacts>,
    /// Why no new pod can have it.
    pub obstacle: Option<String>,
}

pub struct DeviceFacts {
    pub host_name: DeviceName,
    pub driver: Option<String>,
    pub link_layer: Option<LinkLayer>,
    pub bits_per_second: Option<u64>,
    pub is_healthy: bool,
}

pub fn read(node: &Node, selections: &[Selection]) -> Result<Scan> {
    // A claim that ends meanwhile still counts, since its pod may be seen to have the device.
    let mut scan = Scan::default();
    add_claimed(node, &mut scan)?;

    let host = Sysfs::open("/sys")?;
    let mut devices = match node.inventory() {
        Err(rdma_cni::Error::NoSubsystem) => return Ok(scan),
        inventory => inventory?.devices,
    };
    scan.is_shared = host.mode()? == NamespaceMode::Shared;

    let is_selected = |bus: &BusId| selections.iter().any(|selection| selection.fits(bus));
    devices.retain(|device| device.bus_id.as_ref().is_some_and(is_selected));

    for (device, verdict) in devices.iter().zip(node.ensure_each_can_serve(&devices)?) {
        let Some(bus) = device.bus_id.clone() else {
            continue;
        };
        let mut scanned = match host.pci_place(&bus) {
            Ok(place) => read_device(node, &host, device, place),
            Err(error) => Scanned {
                obstacle: Some(error.to_string()),
                ..Scanned::default()
            },
        };
        scanned.obstacle = scanned
            .obstacle
            .or(verdict.err().map(|error| error.to_string()));

        // A function can also have a sub-device, which never serves.
        let first = scan.devices.get(&bus);
        if first.is_none_or(|first| first.obstacle.is_some() && scanned.obstacle.is_none()) {
            scan.devices.insert(bus, scanned);
        }
    }

    add_claimed(node, &mut scan)?;
    Ok(scan)
}

fn add_claimed(node: &Node, scan: &mut Scan) -> Result<()> {
    for reservation in node.reservations()?.into_iter().filter(is_ours) {
        scan.claimed.extend(reservation.devices);
    }
    Ok(())
}

fn read_device(node: &Node, host: &Sysfs, device: &NodeDevice, place: Option<PciPlace>) -> Scanned {
    let pf = place
        .as_ref()
        .and_then(|place| place.physical_function.as_ref());
    let (facts, obstacle) = match node.read_device(device, |device| read_facts(host, device, pf)) {
        Ok(Some((_, Ok(facts)))) => (facts, None),
        Ok(Some((_, Err(error)))) | Err(error) => (None, Some(error.to_string())),
        Ok(None) => (None, Some("it has been removed".into())),
    };
    Scanned {
        place,
        facts,
        obstacle,
    }
}

fn read_facts(
    host: &Sysfs,
    device: &NodeDevice,
    pf: Option<&BusId>,
) -> rdma_cni::Result<Option<DeviceFacts>> {
    let Some(namespace) = device.place.open()? else {
        return Ok(None);
    };
    let sysfs = namespace.sysfs()?;
    let mut ports = sysfs.each_port(&device.name)?;
    let link_layer = ports.first().and_then(|port| port.link_layer);

    // A port that is down shows a made-up rate, and a VF will have its PF's.
    if let Some(pf) = pf
        && !ports.iter().any(Port::is_active)
        && let Some(name) = host.devices_of_bus(pf)?.first()
    {
        ports = host.each_port(name)?;
    }
    Ok(Some(DeviceFacts {
        host_name: device.host_name.clone(),
        driver: sysfs.driver(&device.name)?,
        link_layer,
        bits_per_second: ports
            .into_iter()
            .find(Port::is_active)
            .and_then(|port| port.bits_per_second),
        is_healthy: device.health(sysfs, host)?.is_healthy(),
    }))
}
