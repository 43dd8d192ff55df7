//! The steps that move nothing. They are the same in a test's namespace and in a real pod.

use std::net::IpAddr;
use std::time::Duration;

use super::peer::Meeting;
use super::setting::Setting;
use super::steps::{Outcome, Results, Step, failed, unfit};
use super::test_namespace::{Endpoint, TestNamespace};
use super::traffic;
use super::waiting::until;
use crate::programs::ctl::device::guid;
use crate::programs::ctl::device::mtu::roce_mtu;
use crate::programs::ctl::output::{cell, rate_in_words};
use crate::programs::ctl::system::child::Child;
use crate::resolve::{self, Mapping};
use crate::{CharDeviceKind, Guid, LinkLayer, Namespace, Port, PortState};

const OPEN_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn run(
    setting: &Setting<'_>,
    place: &TestNamespace<'_>,
    meeting: &mut Meeting<'_>,
    results: &mut Results,
) {
    let is_open = results.note(Step::Open, place.enter(|| open(place)));

    let port = place.enter(|| active_port(place, setting.wait));
    results.note(
        Step::Port,
        port.as_ref().map(describe_port).map_err(Clone::clone),
    );
    let Ok(port) = port else {
        let later = [Step::NodeGuid, Step::Gid, Step::Traffic, Step::Counters];
        return results.skip(&later, "the port is not active");
    };
    results.port_rate = port.bits_per_second;
    results.note(Step::NodeGuid, node_guid(place, &port));

    let endpoint = place.enter(|| endpoint(place, port, setting.wait));
    results.note(
        Step::Gid,
        endpoint.as_ref().map(describe_gid).map_err(Clone::clone),
    );
    if let (true, Ok(endpoint)) = (is_open, endpoint) {
        traffic::run(setting, place, &endpoint, meeting, results);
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
        let remedy = if place.is_a_real_pod {
            "a container gets the file from the NRI plugin, a device plugin or CDI: see `rdmactl doctor`"
        } else {
            "check that /dev is the kernel's devtmpfs, and that no udev rule narrows the file's mode"
        };
        return Err(failed(format!("{path} cannot be opened: {cause}"), remedy));
    }
    let who = if place.is_a_real_pod {
        "this container"
    } else {
        "an unprivileged process"
    };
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

    if let Some(port) = until(timeout, || Ok(read()?.into_iter().find(Port::is_active)))? {
        return Ok(port);
    }

    let ports = read()?;
    let states = Vec::from_iter(ports.iter().map(|port| cell(port.state))).join(" and ");
    let message = format!("its port is {states} after {} s", timeout.as_secs());
    let remedy = "check the cable, the switch and a VF's PF, and on InfiniBand the subnet manager";

    // Only now could we see that a PF has no cable. A VF's own PF has been seen to have a link.
    let is_a_pf = namespace
        .sysfs()?
        .device(place.device)?
        .physical_function
        .is_none();
    let is_dark = ports.iter().all(|port| port.state == Some(PortState::Down));
    if is_a_pf && is_dark && !place.is_a_real_pod {
        return Err(unfit(format!("it has no link: {message}"), remedy));
    }
    Err(failed(message, remedy))
}

fn describe_port(port: &Port) -> String {
    match port.bits_per_second {
        Some(rate) => format!("port {} is active, at {}", port.port, rate_in_words(rate)),
        None => format!("port {} is active", port.port),
    }
}

/// Verbs work without one, so the traffic would not show this.
fn node_guid(place: &TestNamespace<'_>, port: &Port) -> Outcome {
    let is_unset = place
        .counters
        .node_guid(place.device)?
        .is_some_and(Guid::is_unset);
    match port.link_layer {
        Some(layer) if is_unset => Err(failed(
            format!("it has a {}", guid::FAULT),
            guid::remedy(layer),
        )),
        Some(_) => Ok("it has a node GUID".into()),
        None => Ok("it needs no node GUID".into()),
    }
}

fn endpoint(place: &TestNamespace<'_>, port: Port, timeout: Duration) -> Outcome<Endpoint> {
    let namespace = Namespace::current();
    let is_ethernet = port.link_layer == Some(LinkLayer::Ethernet);
    let mut endpoint = Endpoint {
        is_iwarp: is_ethernet && !namespace.sysfs()?.is_roce(place.device, port.port)?,
        port,
        gid: None,
        address: None,
        mtu: None,
    };

    if endpoint.is_iwarp {
        endpoint.address = address_of_port(&namespace, place, endpoint.port.port)?;
    } else if is_ethernet {
        // The kernel adds a GID from a queue.
        let has_gid = until(timeout, || {
            choose_gid(&namespace, place, &mut endpoint)?;
            let is_enough =
                endpoint.gid.is_some() && (endpoint.address.is_some() || !place.expects_address);
            Ok(is_enough.then_some(()))
        })?;
        has_gid.ok_or_else(|| {
            failed(
                "the port has no RoCE v2 GID of its interface's address",
                "see whether `rdmactl show` has a full GID table, and the kernel's log",
            )
        })?;
    } else if endpoint.port.guid.is_none_or(Guid::is_unset) {
        return Err(failed(
            "the port has no GID",
            "set the VF's port GUID, and rebind its driver",
        ));
    }
    Ok(endpoint)
}

fn interfaces_on_port(
    namespace: &Namespace,
    place: &TestNamespace<'_>,
    port: u32,
) -> Outcome<Vec<Mapping>> {
    let mut mappings = resolve::interfaces(namespace)?;
    mappings.retain(|mapping| mapping.device == *place.device && mapping.port == Some(port));
    Ok(mappings)
}

fn choose_gid(
    namespace: &Namespace,
    place: &TestNamespace<'_>,
    endpoint: &mut Endpoint,
) -> Outcome<()> {
    let (sysfs, port) = (namespace.sysfs()?, endpoint.port.port);
    let mappings = interfaces_on_port(namespace, place, port)?;
    if mappings.is_empty() {
        // Linux's own driver lets a pod send from the GID of an interface that is on the host.
        endpoint.gid = resolve::best_gid(sysfs.gids(place.device, port)?);
        return Ok(());
    }

    endpoint.gid = resolve::gid_of_port(namespace, &mappings, place.device, port)?;
    if let Some(gid) = &endpoint.gid {
        endpoint.address = (!gid.gid.is_unicast_link_local()).then(|| gid.gid.to_canonical());
        if let Some(mtu) = sysfs.mtu_of(gid.interface.as_deref().unwrap_or_default())? {
            endpoint.mtu = roce_mtu(&sysfs.device(place.device)?, mtu);
        }
    }
    Ok(())
}

fn address_of_port(
    namespace: &Namespace,
    place: &TestNamespace<'_>,
    port: u32,
) -> Outcome<Option<IpAddr>> {
    for mapping in interfaces_on_port(namespace, place, port)? {
        if let Some(link) = namespace.link(&mapping.interface.unwrap_or_default())? {
            let mut addresses = namespace.route()?.addresses(link.index)?.into_iter();
            if let Some(address) = addresses.find(|address| !address.has_local_scope) {
                return Ok(Some(address.gid.to_canonical()));
            }
        }
    }
    Ok(None)
}

/// This names no address, since a report is meant to be published.
fn describe_gid(endpoint: &Endpoint) -> String {
    if endpoint.is_iwarp {
        return "iWARP needs none".into();
    }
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
