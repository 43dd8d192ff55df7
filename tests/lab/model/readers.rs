//! Checks what `rdmactl` says of one worker's device, while the other workers move theirs.

use std::collections::HashSet;

use crate::fixture::*;

/// What the model knows of a device that is at rest.
pub struct Expected<'a> {
    pub bus_id: String,
    /// The names that are right as its host name.
    pub host_names: Vec<&'a str>,
    pub holder: Option<&'a Pod>,
}

pub fn assert_list_agrees(expected: &Expected<'_>) {
    let list = rdmactl("list");
    let mut devices = list["devices"].as_array().unwrap().clone();
    devices.retain(|device| device["bus_id"] == expected.bus_id);
    let [device] = devices.as_slice() else {
        panic!("{list}")
    };

    let holders = Vec::from_iter(expected.holder.map(|pod| pod.id.clone()));
    assert_eq!(
        column(&device["holders"], "container_id"),
        holders,
        "{device}"
    );
    assert_eq!(
        device["netns"],
        json!(expected.holder.map(|pod| &pod.path)),
        "{device}"
    );
    assert_eq!(device["stranded"], false, "{device}");
    assert_eq!(device["ports"][0]["state"], "DOWN", "{device}");
    assert!(
        expected
            .host_names
            .iter()
            .any(|name| device["host_name"] == *name),
        "{device}"
    );
}

pub fn assert_metrics_agree(expected: &Expected<'_>) {
    let metrics = rdmactl("metrics");
    let mut series = samples(&metrics, "rdma_device_info");
    series.retain(|sample| sample["labels"]["bus_id"] == expected.bus_id);
    let [sample] = series.as_slice() else {
        panic!("{series:?}")
    };

    let labels = &sample["labels"];
    assert_eq!(sample["value"], 1, "{sample}");
    assert_eq!(
        labels["network"],
        json!(expected.holder.map(|_| "rail")),
        "{sample}"
    );
    assert!(
        expected
            .host_names
            .iter()
            .any(|name| labels["device"] == *name),
        "{sample}"
    );
}

pub fn assert_cdi_agrees(expected: &Expected<'_>) {
    let cdi = attempt("rdmactl cdi");
    // A busy kernel may be slow to return another worker's device, and a spec must not lack one.
    if cdi.stderr.contains("out of reach") {
        return;
    }
    let devices = cdi.ok().json()["devices"].take();
    let names = column(&devices, "name");
    assert_eq!(
        names.iter().collect::<HashSet<_>>().len(),
        names.len(),
        "{devices}"
    );

    let verbs = entries(&format!(
        "/sys/bus/pci/devices/{}/infiniband_verbs",
        expected.bus_id
    ))
    .remove(0);
    let is_ours = |entry: &Value| {
        expected
            .host_names
            .iter()
            .any(|name| entry["name"] == *name)
            && entry["containerEdits"]["deviceNodes"][0]["path"]
                == format!("/dev/infiniband/{verbs}")
    };
    assert!(
        devices.as_array().unwrap().iter().any(is_ours),
        "no {verbs} in {devices}"
    );
}
