//! `rdmactl attach` and `rdmactl detach`

use std::time::Instant;

use serde_json::json;

use crate::programs::ctl::context::{Context, PodFilter};
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::output;
use crate::programs::plugin;
use crate::programs::plumbing::logger;
use crate::state::journal::{Entry, Journal};
use crate::{AttachOptions, DetachOptions, DeviceName, DeviceRef, Node};

#[derive(clap::Args)]
pub struct AttachArgs {
    /// Choose each device by its name on the host, its PCI address or its auxiliary device
    #[arg(required = true, value_name = "DEVICE")]
    devices: Vec<DeviceRef>,
    #[command(flatten)]
    pod: PodFilter,
    /// Give the device this name in the namespace
    #[arg(long)]
    name: Option<DeviceName>,
    /// Set the type of service of RDMA CM connections
    #[arg(long, value_name = "0-255")]
    tos: Option<u8>,
    /// Set the traffic class, which only NVIDIA's own driver has
    #[arg(long, value_name = "0-255")]
    tc: Option<u8>,
    /// Show the holder under this name, such as a job's, in rdmactl and the metrics [default: the pod's name, or the container's ID]
    #[arg(long, value_name = "NAME")]
    holder: Option<String>,
    /// Take the device even if that cuts off its users on the host, such as NVMe or a subnet manager
    #[arg(long)]
    force: bool,
    /// In shared mode, only record the attachment instead of failing
    #[arg(long)]
    allow_shared: bool,
}

#[derive(clap::Args)]
pub struct DetachArgs {
    /// Choose each device by its name on the host or in its namespace, or its bus ID [default: all of the holder's]
    #[arg(required_unless_present_any = ["holder", "pod", "container", "netns"], value_name = "DEVICE")]
    devices: Vec<DeviceRef>,
    #[command(flatten)]
    pod: PodFilter,
    /// Detach only what was attached for this holder, whose container may have ended
    #[arg(long, value_name = "NAME")]
    holder: Option<String>,
}

/// Attaches every device, or none.
pub fn attach(context: &Context, args: AttachArgs) -> Result<()> {
    context.need_kernel("attach")?;
    if args.name.is_some() && args.devices.len() > 1 {
        return Err(Error::Usage("--name fits only one device"));
    }
    let Some(netns) = context.netns(&args.pod)? else {
        return Err(Error::Usage(
            "attach needs --pod NAMESPACE/NAME, --container ID or --netns PATH",
        ));
    };

    let (pod_namespace, pod) = holder_of(args.holder, args.pod);
    let options = AttachOptions {
        name: args.name,
        type_of_service: args.tos,
        traffic_class: args.tc,
        force: args.force,
        allow_shared: args.allow_shared,
        pod,
        pod_namespace,
    };

    let node = context.node();
    let scope = DetachOptions {
        netns: Some(netns.path().into()),
        ..DetachOptions::default()
    };
    let attached_before = node.attached(&scope).unwrap_or_default();

    let mut names = Vec::new();
    for (position, device) in args.devices.iter().enumerate() {
        if args
            .devices
            .iter()
            .take(position)
            .any(|earlier| earlier == device)
        {
            continue;
        }
        let entry = Entry {
            namespace: options.pod_namespace.clone(),
            pod: options.pod.clone(),
            ..entry_for("ATTACH", device, &scope)
        };
        match journalled(&node, entry, || {
            node.attach(device, &netns, &options).map(Some)
        }) {
            Ok(name) => names.extend(name),
            Err(error) => {
                let mut added = node.attached(&scope).unwrap_or_default();
                added.retain(|device| !attached_before.contains(device));
                let (_, errors) = detach_each(&node, &added, &scope);
                errors.into_iter().for_each(output::note);
                return Err(error);
            }
        }
    }
    print_names(context, &names)
}

/// The Kubernetes namespace and the name that the record is to give the holder.
fn holder_of(holder: Option<String>, filter: PodFilter) -> (Option<String>, Option<String>) {
    match filter.pod.as_deref().and_then(|pod| pod.split_once('/')) {
        Some((namespace, name)) if holder.is_none() => (Some(namespace.into()), Some(name.into())),
        _ => (None, holder.or(filter.pod).or(filter.container)),
    }
}

pub fn detach(context: &Context, args: DetachArgs) -> Result<()> {
    context.need_kernel("detach")?;
    let mut options = DetachOptions {
        pod: args.holder,
        ..DetachOptions::default()
    };

    // A path need not lead to a namespace any longer.
    options.netns = match &args.pod.netns {
        Some(path) => Some(path.clone()),
        None => context.netns(&args.pod)?.map(|netns| netns.path().into()),
    };

    let node = context.node();
    let mut devices = args.devices;
    if devices.is_empty() {
        devices = node.attached(&options)?;
    }

    let (names, mut errors) = detach_each(&node, &devices, &options);
    let Some(last_error) = errors.pop() else {
        if names.is_empty() {
            output::note("nothing had to be moved");
        }
        return print_names(context, &names);
    };
    errors.into_iter().for_each(output::note);
    Err(last_error)
}

/// Goes on after a failure. Returns the names of the devices that came back, and the errors.
fn detach_each(
    node: &Node,
    devices: &[DeviceRef],
    options: &DetachOptions,
) -> (Vec<DeviceName>, Vec<Error>) {
    let (mut names, mut errors) = (Vec::new(), Vec::new());
    for device in devices {
        let entry = entry_for("DETACH", device, options);
        match journalled(node, entry, || node.detach(device, options)) {
            Ok(name) => names.extend(name),
            Err(error) => errors.push(error),
        }
    }
    (names, errors)
}

fn entry_for(verb: &str, device: &DeviceRef, scope: &DetachOptions) -> Entry {
    let mut entry = Entry {
        verb: verb.into(),
        network: Some("_attach".into()),
        pod: scope.pod.clone(),
        netns: scope.netns.as_ref().map(|path| path.display().to_string()),
        ..Entry::default()
    };
    match device {
        DeviceRef::Bus(bus) => entry.bus_id = Some(bus.to_string()),
        _ => entry.device = Some(device.to_string()),
    }
    entry
}

/// Makes a call, which returns the device's new name, and adds it to the plugin's journal.
fn journalled(
    node: &Node,
    mut entry: Entry,
    call: impl FnOnce() -> crate::Result<Option<DeviceName>>,
) -> Result<Option<DeviceName>> {
    complete_device(node, &mut entry);
    let started = Instant::now();
    let result = call();
    entry.end(started);
    complete_device(node, &mut entry);
    entry.warnings = logger::take_warnings();

    match &result {
        Ok(Some(name)) if entry.verb == "ATTACH" => {
            entry.name_in_pod = Some(name.to_string());
            entry.message = format!("rdmactl attached the device as {name}");
        }
        Ok(Some(name)) => {
            entry.device = Some(name.to_string());
            entry.message = format!("rdmactl gave {name} back to the host");
        }
        Ok(None) => entry.message = "rdmactl had nothing to move".into(),
        Err(error) => (entry.code, entry.message) = (plugin::code_of(error), error.to_string()),
    }

    if let Err(error) = Journal::default().append(entry)
        && result.is_ok()
    {
        output::note(format_args!("this call is not in the journal: {error}"));
    }
    Ok(result?)
}

/// `events` finds a call by the device's name and by its bus ID, and a record has both.
fn complete_device(node: &Node, entry: &mut Entry) {
    for record in node.records() {
        let name = Some(record.host_name.to_string());
        let bus_id = record.bus_id.map(|bus| bus.to_string());

        if entry.bus_id.is_none() && entry.device == name {
            entry.bus_id = bus_id;
        } else if entry.device.is_none() && entry.bus_id == bus_id {
            entry.device = name;
        }
    }
}

/// Prints the names that the devices have now, which a script may need.
fn print_names(context: &Context, names: &[DeviceName]) -> Result<()> {
    if context.json {
        return output::json(&json!({"name": names.first(), "names": names}));
    }
    output::lines(&Vec::from_iter(names.iter().map(DeviceName::to_string)))
}
