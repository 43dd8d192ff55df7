//! The steps that move nothing. They are the same in a test's namespace and in a real pod.

use std::time::Duration;

use super::peer::Meeting;
use super::setting::Setting;
use super::steps::{Outcome, Results, Step, failed, not_tested, progress};
use super::test_namespace::{Endpoint, TestNamespace};
use super::traffic;
use super::waiting::until;
use crate::programs::ctl::output::cell;
use crate::programs::ctl::system::child::Child;
use crate::{CharDeviceKind, Guid, LinkLayer, Namespace, NodeDevice, Port, resolve};

const OPEN_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn run(
    setting: &Setting<'_>,
    place: &TestNamespace<'_>,
    device: &NodeDevice,
    meeting: &mut Meeting<'_>,
    results: &mut Results,
) {
    let is_open = results.note(Step::Open, place.enter(|| open(place)));

    progress(device, "waiting for its port and its GID");
    let port = place.enter(|| active_port(place, setting.wait));
    results.note(
        Step::Port,
        port.as_ref().map(describe_port).map_err(Clone::clone),
    );
    let Ok(port) = port else {
        return results.skip(
            &[Step::Gid, Step::Traffic, Step::Counters],
            "the port is not active",
        );
    };

    let endpoint = place.enter(|| endpoint(place, port, setting.wait));
    results.note(
        Step::Gid,
        endpoint.as_ref().map(describe_gid).map_err(Clone::clone),
    );
    if let (true, Ok(endpoint)) = (is_open, endpoint) {
        progress(device, "traffic");
        traffic::run(setting, place, device, &endpoint, meeting, results);
    }
}

fn open(place: &TestNamespace<'_>) -> Outcome {
    let mut files = Namespace::current().char_devices(place.device)?.into_iter();
    let Some(file) = files.find(|file| file.kind == CharDeviceKind::Uverbs) else {
        return Err(failed(
            "the device has no uverbsN",
            "load the modules ib_uverbs and the adapter's own",
        ));
    };
    let path = file.path.display();

    let ended =
        Child::start(place.as_user().arg("open").arg(&file.path), "")?.finish(OPEN_TIMEOUT)?;
    if !ended.status.success() {
        let cause = ended.complaint().replace("rdmactl: ", "");
        let remedy = match place.sandbox {
            Some(_) => {
                "check that /dev is the kernel's devtmpfs, and that no udev rule narrows the file's mode"
            }
            None => {
                "a container gets the file from the NRI plugin, a device plugin or CDI: see `rdmactl doctor`"
            }
        };
        return Err(failed(format!("{path} cannot be opened: {cause}"), remedy));
    }
    let who = place
        .sandbox
        .map_or("this container", |_| "an unprivileged process");
    Ok(format!("{who} opens {path}"))
}

/// A link takes some seconds to come up.
fn active_port(place: &TestNamespace<'_>, timeout: Duration) -> Outcome<Port> {
    let namespace = Namespace::current();
    let read = || {
        let mut ports = namespace.sysfs()?.each_port(place.device)?;
        ports.retain(|port| place.port.is_none_or(|wanted| port.port == wanted));
        Ok::<_, crate::Error>(ports)
    };

    if place.is_left_down {
        return Err(not_tested(
            "its interface has to stay on the host, and is down; bring it up",
        ));
    }

    match until(timeout, || Ok(read()?.into_iter().find(Port::is_active)))? {
        Some(port) => Ok(port),
        None => {
            let states = Vec::from_iter(read()?.iter().map(|port| cell(port.state)));
            Err(failed(
                format!(
                    "the port is {} after {} s",
                    states.join(" and "),
                    timeout.as_secs()
                ),
                "check the cable, the switch and a VF's PF, and on InfiniBand the subnet manager",
            ))
        }
    }
}

fn describe_port(port: &Port) -> String {
    match port.bits_per_second {
        Some(rate) => format!(
            "port {} is active, at {} Gb/s",
            port.port,
            rate as f64 / 1e9
        ),
        None => format!("port {} is active", port.port),
    }
}

fn endpoint(place: &TestNamespace<'_>, port: Port, timeout: Duration) -> Outcome<Endpoint> {
    let namespace = Namespace::current();
    if port.link_layer != Some(LinkLayer::Ethernet) {
        if port.guid.is_none_or(Guid::is_unset) {
            return Err(failed(
                "the port has no GID",
                "set the VF's port GUID, and rebind its driver",
            ));
        }
        return Ok(Endpoint {
            port,
            gid: None,
            address: None,
        });
    }

    // The kernel adds a GID from a queue.
    let found = until(timeout, || {
        let mappings = resolve::interfaces(&namespace)?;
        let has_interface = mappings
            .iter()
            .any(|mapping| mapping.device == *place.device && mapping.port == Some(port.port));
        if !has_interface {
            // The port's interface is on the host.
            let gid = resolve::best_gid(namespace.sysfs()?.gids(place.device, port.port)?);
            return Ok(gid
                .filter(|_| !place.expects_address)
                .map(|gid| (gid, None)));
        }
        let gid = resolve::gid_of_port(&namespace, &mappings, place.device, port.port)?;
        let address = gid
            .as_ref()
            .map(|gid| gid.gid)
            .filter(|address| !address.is_unicast_link_local());
        Ok(gid
            .filter(|_| address.is_some() || !place.expects_address)
            .map(|gid| (gid, address)))
    })?;

    let Some((gid, address)) = found else {
        return Err(failed(
            "the port has no RoCE v2 GID of its interface's address",
            "see whether `rdmactl show` has a full GID table, and the kernel's log",
        ));
    };
    Ok(Endpoint {
        port,
        gid: Some(gid),
        address,
    })
}

/// This names no address, since a report is meant to be published.
fn describe_gid(endpoint: &Endpoint) -> String {
    let Some(gid) = &endpoint.gid else {
        return "the port has its GID".into();
    };
    let kind = match gid.gid.to_ipv4_mapped() {
        Some(_) => "IPv4",
        None if gid.gid.is_unicast_link_local() => "link-local",
        None => "IPv6",
    };
    format!(
        "GID {} is RoCE v2, of its interface's {kind} address",
        gid.index
    )
}
