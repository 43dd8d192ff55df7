//! `rdmactl topology`

use std::collections::BTreeMap;

use serde_json::json;

use crate::programs::ctl::context::{Context, Filter};
use crate::programs::ctl::error::Result;
use crate::programs::ctl::output::fit::{self, Fit};
use crate::programs::ctl::output::{self, list_cell};
use crate::{BusId, Distance, NodeDevice, PciPlace};

struct Adapter {
    device: NodeDevice,
    place: PciPlace,
    /// How many of its virtual and scalable functions have a device. They are where it is.
    functions: usize,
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
                device,
                place,
                functions: 0,
            });
        }
    }

    // In a virtual machine a VF has no PF, and so is an adapter itself.
    for bus in Vec::from_iter(by_bus.keys().cloned()) {
        let pf = by_bus
            .get(&bus)
            .and_then(|adapter| adapter.place.physical_function.clone());
        if let Some(pf) = pf
            .filter(|pf| *pf != bus)
            .and_then(|pf| by_bus.get_mut(&pf))
        {
            pf.functions += 1;
            by_bus.remove(&bus);
        }
    }
    Ok(by_bus.into_values().collect())
}

fn gpus(context: &Context, adapters: &[Adapter]) -> Result<Vec<Gpu>> {
    let host = context.host()?;

    let mut gpus = Vec::new();
    for bus in host.sysfs()?.gpus()? {
        let Some(place) = host.sysfs()?.pci_place(&bus)? else {
            continue;
        };
        let distance_to = |adapter: &Adapter| place.distance_to(&adapter.place);
        let distance = adapters.iter().map(distance_to).min();
        let nearest = adapters
            .iter()
            .filter(|adapter| Some(distance_to(adapter)) == distance);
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
    let adapters = adapters.iter().map(|Adapter { device, place, functions }| {
        located(place, json!({"host_name": device.host_name, "bus_id": device.bus_id, "functions": functions}))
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
    for Adapter {
        device,
        place,
        functions,
    } in adapters
    {
        let note = if *functions == 0 {
            String::new()
        } else {
            format!("and its VFs ({functions})")
        };
        leaves.push((
            place,
            [
                device.host_name.to_string(),
                output::cell(device.bus_id.as_ref()),
                note,
            ],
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
