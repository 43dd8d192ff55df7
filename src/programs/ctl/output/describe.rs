//! How every command names a device and its holders.

use serde_json::{Value, json};

use crate::programs::ctl::output;
use crate::programs::ctl::system::keepers::Keepers;
use crate::{Holder, NodeDevice, Place};

/// Stands for the owner of a device that pods share.
pub const SHARED: &str = "(shared)";
/// Stands for the owner of a free device.
const HOST: &str = "(host)";

/// The JSON fields that every command gives for a device, followed by the command's own.
pub fn device_json(device: &NodeDevice, own_fields: Value) -> Value {
    let (location, netns) = match &device.place {
        Place::Host => ("host", None),
        Place::Namespace { path, .. } => ("namespace", Some(path.to_string_lossy())),
        _ => ("unreachable", None),
    };

    let fields = json!({
        "name": device.name,
        "host_name": device.host_name,
        "bus_id": device.bus_id,
        "location": location,
        "netns": netns,
        "stranded": device.stranded,
        "holders": device.holders,
    });
    output::merged(fields, own_fields)
}

/// The device's host name, unless `is_used` says that another device goes by that. Then it is the
/// neutral name that the plugin gives a device which returns to find its name taken.
pub fn unused_name(device: &NodeDevice, is_used: impl Fn(&str) -> bool) -> String {
    let neutral = match device.index {
        Some(index) => format!("ibdev{index}"),
        None => "ibdev".to_owned(),
    };

    let mut name = device.host_name.to_string();
    let mut attempt = 0;
    while is_used(&name) {
        name = match attempt {
            0 => neutral.clone(),
            _ => format!("{neutral}_{attempt}"),
        };
        attempt += 1;
    }
    name
}

pub fn pod_name(holder: &Holder) -> Option<String> {
    qualified_name(&holder.namespace, &holder.pod)
}

/// A pod as `NAMESPACE/NAME`, as far as those are known.
pub fn qualified_name(namespace: &Option<String>, pod: &Option<String>) -> Option<String> {
    let pod = pod.as_ref()?;
    match namespace {
        Some(namespace) => Some(format!("{namespace}/{pod}")),
        None => Some(pod.clone()),
    }
}

pub fn short_id(holder: &Holder) -> Option<&str> {
    holder.container_id.as_deref().map(shortened_id)
}

/// Runtimes show 12 characters of a 64-character ID. Any other ID may need all of its own.
pub fn shortened_id(id: &str) -> &str {
    match id.get(..12) {
        Some(start) if id.len() == 64 => start,
        _ => id,
    }
}

/// The pod's name, or else its container's ID.
pub fn holder_name(holder: &Holder) -> String {
    output::cell(pod_name(holder).as_deref().or(short_id(holder)))
}

/// Whose a device's totals are. Those of a shared device are no one pod's.
pub fn owner(device: &NodeDevice) -> String {
    match (device.holders.first(), &device.place) {
        (Some(holder), _) if holder.shared => SHARED.into(),
        (Some(holder), _) => holder_name(holder),
        (None, Place::Host) => HOST.into(),
        (None, Place::Namespace { path, .. }) => path.display().to_string(),
        (None, _) => "(unknown)".into(),
    }
}

/// Names a stranded device, its dead pod, and the first few processes that keep its namespace.
pub fn why_stranded(device: &NodeDevice, keepers: &Keepers) -> String {
    const MAX_KEEPERS: usize = 3;

    let namespace = match device.holders.first() {
        Some(holder) => format!("the namespace of the deleted pod {}", holder_name(holder)),
        None => "a namespace that has no path".into(),
    };
    let keepers = keepers.of_device(device);
    let mut causes: Vec<String> = keepers
        .iter()
        .take(MAX_KEEPERS)
        .map(ToString::to_string)
        .collect();

    if keepers.is_empty() {
        causes.push("no process is seen to keep that, so a socket or the kernel may".into());
    } else if keepers.len() > MAX_KEEPERS {
        causes.push(format!("{} more keep it", keepers.len() - MAX_KEEPERS));
    }
    format!(
        "{} is in {namespace}, and {}",
        device.host_name,
        causes.join(", and ")
    )
}
