//! `rdmactl topology`

use std::collections::BTreeMap;

use serde_json::json;

use crate::programs::ctl::context::{Context, Filter};
use crate::programs::ctl::error::Result;
use crate::programs::ctl::output::fit::{self, Fit};
use crate::programs::ctl::output::{self, list_cell};
use crate::{BusId, Distance, Managed, NodeDevice, PciPlace};

struct Adapter {
    device: NodeDevice,
    place: PciPlace,
    /// How many of its virtual and scalable functions have a device. They are where it is.
    functions: usize,
    /// Why neither it nor any of those could serve a pod. This completes a sentence that starts with its name.
    obstacle: Option<String>,
}

struct Gpu {
    bus: BusId,
    place: PciPlace,
    /// The host names of the nearest adapters, and how far those are.
    nearest: Vec<String>,
    distance: Option<Distance>,
}

pub fn run(context: &Context) -> Result<()> {
    let adapters = adapters(context)?;
    let gpus = gpus(context, &adapters)?;
    if context.json {
        return print_json(&adapters, &gpus);
    }

    if gpus.is_empty() {
        output::note("this node has no GPU");
    }
    draw(&adapters, &gpus)
}

/// A software device has no place, and is left out.
fn adapters(context: &Context) -> Result<Vec<Adapter>> {
    let host = context.host()?;
    let mut by_bus = BTreeMap::new();
    for device in context.select(&Filter::default())? {
        if let Some(bus) = device.bus_id.clone()
            && let Some(place) = host.sysfs()?.pci_place(&bus)?
        {
            by_bus.entry(bus).or_insert(Adapter {
                obstacle: obstacle(context, &device),
                device,
                place,
                functions: 0,
            });
        }
    }

    // In a virtual machine a VF has no PF, and so is an adapter itself.
    for bus in Vec::from_iter(by_bus.keys().cloned()) {
        let Some(function) = by_bus.get(&bus) else {
            continue;
        };
        let could_serve = function.obstacle.is_none();
        let pf = function.place.physical_function.clone();

        if let Some(pf) = pf
            .filter(|pf| *pf != bus)
            .and_then(|pf| by_bus.get_mut(&pf))
        {
            pf.functions += 1;
            pf.obstacle.take_if(|_| could_serve);
            by_bus.remove(&bus);
        }
    }
    Ok(by_bus.into_values().collect())
}

/// A device that cannot be read may well serve.
fn obstacle(context: &Context, device: &NodeDevice) -> Option<String> {
    let (_, obstacle) = context.read(device, |namespace, device| {
        let sysfs = namespace.sysfs()?;
        if sysfs.manages(&device.name)? == Some(Managed::NvSwitches) {
            return Ok(Some("manages NVSwitches".into()));
        }
        let health = device.health(sysfs, context.host()?.sysfs()?)?;
        Ok((!health.has_a_port_that_serves()).then(|| health.to_string()))
    })?;
    obstacle.ok()?
}

fn gpus(context: &Context, adapters: &[Adapter]) -> Result<Vec<Gpu>> {
    let host = context.host()?;

    let mut gpus = Vec::new();
    for bus in host.sysfs()?.gpus()? {
        let Some(place) = host.sysfs()?.pci_place(&bus)? else {
            continue;
        };
        let distance_to = |adapter: &Adapter| place.distance_to(&adapter.place);
        let serving = adapters.iter().filter(|adapter| adapter.obstacle.is_none());
        let distance = serving.clone().map(distance_to).min();
        let nearest = serving.filter(|adapter| Some(distance_to(adapter)) == distance);
        let nearest = nearest
            .map(|adapter| adapter.device.host_name.to_string())
            .collect();
        gpus.push(Gpu {
            bus,
            place,
            nearest,
            distance,
        });
    }
    Ok(gpus)
}

fn print_json(adapters: &[Adapter], gpus: &[Gpu]) -> Result<()> {
    let located = |place: &PciPlace, fields| {
        output::merged(
            json!({"pcie_root": place.root, "numa_node": place.numa_node}),
            fields,
        )
    };
    let adapters = adapters.iter().map(|adapter| {
        let fields = json!({
            "host_name": adapter.device.host_name,
            "bus_id": adapter.device.bus_id,
            "functions": adapter.functions,
            "obstacle": adapter.obstacle,
        });
        located(&adapter.place, fields)
    });
    let gpus = gpus.iter().map(|gpu| {
        located(
            &gpu.place,
            json!({"bus_id": gpu.bus, "nearest": gpu.nearest, "distance": gpu.distance}),
        )
    });
    output::json(&json!({"adapters": Vec::from_iter(adapters), "gpus": Vec::from_iter(gpus)}))
}

/// Draws each root complex, with what is below it in the order of the PCI tree.
fn draw(adapters: &[Adapter], gpus: &[Gpu]) -> Result<()> {
    let mut leaves = Vec::new();
    for adapter in adapters {
        let mut notes = Vec::from_iter(adapter.obstacle.clone());
        if adapter.functions > 0 {
            notes.insert(0, format!("and its VFs ({})", adapter.functions));
        }
        let (name, bus) = (&adapter.device.host_name, adapter.device.bus_id.as_ref());
        leaves.push((
            &adapter.place,
            [name.to_string(), output::cell(bus), notes.join("; ")],
        ));
    }
    for gpu in gpus {
        let names = list_cell(&gpu.nearest, ", ");
        let note = gpu
            .distance
            .map(|distance| format!("nearest {names}, across {}", in_words(distance)));
        leaves.push((
            &gpu.place,
            ["GPU".into(), gpu.bus.to_string(), note.unwrap_or_default()],
        ));
    }
    leaves.sort_by_key(|(place, _)| (place.numa_node, &place.root, &place.bridges));

    let mut rows = Vec::new();
    for below_a_root in leaves.chunk_by(|(a, _), (b, _)| a.root == b.root) {
        for (position, (place, [name, bus, note])) in below_a_root.iter().enumerate() {
            if position == 0 {
                let node = place.numa_node.map(|node| format!("NUMA node {node}"));
                rows.push(vec![
                    place.root.clone(),
                    String::new(),
                    node.unwrap_or_default(),
                ]);
            }
            let branch = if position + 1 == below_a_root.len() {
                "`-"
            } else {
                "|-"
            };
            rows.push(vec![format!("{branch} {name}"), bus.clone(), note.clone()]);
        }
    }
    fit::print(
        &[
            ("DEVICE", Fit::Fixed),
            ("BUS", Fit::Fixed),
            ("NOTE", Fit::Text),
        ],
        rows,
    )
}

fn in_words(distance: Distance) -> &'static str {
    match distance {
        Distance::Switch => "one switch",
        Distance::Switches => "several switches",
        Distance::Root => "the root complex",
        Distance::NumaNode => "two root complexes",
        Distance::System => "NUMA nodes, or an unknown way",
    }
}
