//! Sends traffic through a port: to itself, or to the same rail of another node.

use std::net::{IpAddr, Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;

use procfs::net::TcpState;

use super::counters::{self, Payload};
use super::peer::{Meeting, Offer, PeerConnection};
use super::setting::Setting;
use super::steps::{Miss, Outcome, Results, Step, failed, not_tested};
use super::test_namespace::{Endpoint, TestNamespace};
use super::tool::{PAYLOAD_BYTES, Tool};
use super::waiting::{is_interrupted, until};
use crate::programs::ctl::device::mtu::Mtus;
use crate::programs::ctl::system::child::{Child, Ended};
use crate::programs::ctl::system::sockets::tcp_sockets;
use crate::{CmState, LinkLayer, Namespace, NodeDevice};

const LOCALHOST: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
/// A program that meets no obstacle needs well under a second.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) fn run(
    setting: &Setting<'_>,
    place: &TestNamespace<'_>,
    device: &NodeDevice,
    endpoint: &Endpoint,
    meeting: &mut Meeting<'_>,
    results: &mut Results,
) {
    match send(setting, place, device, endpoint, meeting, results) {
        Ok(words) => drop(results.note(Step::Traffic, Ok(words))),
        Err(mut miss) => {
            if let Miss::NotTested(reason) = &miss
                && (setting.has_peer || setting.tool.is_some())
                && !is_interrupted()
            {
                miss = failed(
                    reason,
                    "install the program on each node, and see the other node's own report",
                );
            }
            results.note(Step::Traffic, Err(miss));
            results.skip(&[Step::Counters], "no traffic was sent");
        }
    }
}

fn send(
    setting: &Setting<'_>,
    place: &TestNamespace<'_>,
    device: &NodeDevice,
    endpoint: &Endpoint,
    meeting: &mut Meeting<'_>,
    results: &mut Results,
) -> Outcome {
    let mut tools = usable_tools(setting, endpoint)?;
    let address = endpoint.address.map(|address| address.to_canonical());
    let info = place.counters.device(place.device)?;
    let mut mtu = Mtus::read(
        setting.context,
        place.counters,
        device,
        &endpoint.port,
        &info,
    )?
    .mtu;

    let other_node = meeting.hold(Offer {
        tools: tools.clone(),
        address,
        mtu,
        ..Offer::default()
    })?;
    if let Some((_, theirs)) = &other_node {
        tools.retain(|tool| theirs.tools.contains(tool));
        mtu = mtu.min(theirs.mtu);
    }
    let Some(tool) = tools.first().copied() else {
        return Err(not_tested(
            "the other node cannot send on this rail, or has none of our programs",
        ));
    };

    let run = Run {
        place,
        endpoint,
        tool,
        mtu,
        timeout: setting.wait.max(SHORTEST_TIMEOUT),
    };
    let before = counters::read(place, endpoint);
    let (of_client, of_server) = (
        PAYLOAD_BYTES,
        PAYLOAD_BYTES * u64::from(tool.server_sends()),
    );

    let (sent, received, way) = match other_node {
        None => {
            place.enter(|| run.both_ends(address))?;
            (
                of_client + of_server,
                of_client + of_server,
                "through the port's own loopback",
            )
        }
        Some((link, theirs)) if meeting.is_client() => {
            place.enter(|| run.client(link, theirs.address))?;
            (of_client, of_server, "with the other node")
        }
        Some((link, _)) => {
            place.enter(|| run.server(link))?;
            (of_server, of_client, "with the other node")
        }
    };

    let payload = Payload {
        sent,
        received,
        is_loopback: !setting.has_peer,
        is_all_there_was: place.sandbox.is_some() && !setting.is_shared,
    };
    results.note(
        Step::Counters,
        before.and_then(|before| counters::compare(place, endpoint, &before, &payload)),
    );
    Ok(format!("{} works {way}", tool.name()))
}

fn usable_tools(setting: &Setting<'_>, endpoint: &Endpoint) -> Outcome<Vec<Tool>> {
    if !matches!(
        endpoint.port.link_layer,
        Some(LinkLayer::Ethernet | LinkLayer::InfiniBand)
    ) {
        return Err(not_tested(
            "the device has no reliable connections, which these programs need",
        ));
    }

    let wanted = setting.tool.map_or(Tool::ALL.into(), |tool| vec![tool]);
    let mut tools = wanted.clone();
    tools.retain(|tool| tool.path().is_some());
    if tools.is_empty() {
        let names = Vec::from_iter(wanted.iter().map(|tool| tool.name()));
        return Err(not_tested(format!(
            "none of these is installed: {}",
            names.join(", ")
        )));
    }

    tools.retain(|tool| !tool.uses_cm() || endpoint.address.is_some());
    if tools.is_empty() {
        return Err(not_tested(
            "rping needs a RoCE interface with an address in the namespace; install ibv_rc_pingpong",
        ));
    }
    Ok(tools)
}

/// One run of a program. Its methods are called inside the namespace.
struct Run<'a> {
    place: &'a TestNamespace<'a>,
    endpoint: &'a Endpoint,
    tool: Tool,
    mtu: Option<u32>,
    timeout: Duration,
}

impl Run<'_> {
    fn both_ends(&self, own_address: Option<IpAddr>) -> Outcome<()> {
        let (server, port) = self.start_server()?;
        let address = own_address
            .filter(|_| self.tool.uses_cm())
            .unwrap_or(LOCALHOST);

        self.finish(self.start(port, Some(address))?, || {})?;
        self.finish(server, || {})
    }

    fn server(&self, mut link: PeerConnection) -> Outcome<()> {
        let (server, port) = self.start_server()?;
        link.say(&port.to_string())?;
        if self.tool.uses_cm() {
            return self.finish(server, || {});
        }

        let mut local = PeerConnection(TcpStream::connect((LOCALHOST, port))?);
        local.0.set_nonblocking(true)?;
        self.finish(server, || relay(&mut local, &mut link))
    }

    fn client(&self, mut link: PeerConnection, server: Option<IpAddr>) -> Outcome<()> {
        let servers_port = link.hear()?.parse()?;
        if self.tool.uses_cm() {
            return self.finish(self.start(servers_port, server.or(Some(LOCALHOST)))?, || {});
        }

        let listener = TcpListener::bind((LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let client = self.start(listener.local_addr()?.port(), Some(LOCALHOST))?;

        let mut local = None;
        self.finish(client, || match &mut local {
            Some(local) => relay(local, &mut link),
            None => {
                let accepted = listener
                    .accept()
                    .and_then(|(stream, _)| stream.set_nonblocking(true).map(|()| stream));
                local = accepted.ok().map(PeerConnection);
            }
        })
    }

    fn start(&self, port: u16, server: Option<IpAddr>) -> Outcome<Child> {
        let arguments =
            self.tool
                .arguments(self.place.device, self.endpoint, self.mtu, port, server);
        let mut command = self.place.as_user();
        command
            .arg("run")
            .arg(self.tool.path().unwrap_or_default())
            .args(arguments);
        Ok(Child::start(&mut command, "")?)
    }

    /// Returns when the server listens, with its port.
    fn start_server(&self) -> Outcome<(Child, u16)> {
        let port = TcpListener::bind((LOCALHOST, 0))?.local_addr()?.port();
        let mut server = self.start(port, None)?;

        let listens = until(self.timeout, || match server.poll()? {
            Some(ended) => Err(self.failure(&ended)),
            None => Ok(self.is_listened_on(port)?.then_some(())),
        })?;
        listens.ok_or_else(|| self.timed_out())?;
        Ok((server, port))
    }

    fn is_listened_on(&self, port: u16) -> crate::Result<bool> {
        if !self.tool.uses_cm() {
            let mut sockets = tcp_sockets()?.into_iter();
            return Ok(sockets.any(|socket| {
                socket.state == TcpState::Listen && socket.local_address.port() == port
            }));
        }

        let namespace = Namespace::current();
        let Some(device) = namespace.netlink()?.device_named(self.place.device)? else {
            return Ok(false);
        };
        let mut ids = namespace.netlink()?.cm_ids(device.index)?.into_iter();
        Ok(ids.any(|id| {
            id.state == CmState::Listen && id.source.is_some_and(|source| source.port() == port)
        }))
    }

    /// Waits for one end, and calls `meanwhile` again and again, the last time after it has ended.
    fn finish(&self, mut child: Child, mut meanwhile: impl FnMut()) -> Outcome<()> {
        let ended = until(self.timeout, || {
            let ended = child.poll()?;
            meanwhile();
            Ok(ended)
        })?;

        match ended {
            Some(ended) if ended.status.success() => Ok(()),
            Some(ended) => Err(self.failure(&ended)),
            None => Err(self.timed_out()),
        }
    }

    fn failure(&self, ended: &Ended) -> Miss {
        let complaint = ended.complaint();
        let lacks_provider = ["not found", "No IB devices", "Unable to find"]
            .iter()
            .any(|words| complaint.contains(words));
        let remedy = if lacks_provider {
            "libibverbs has no provider for this adapter: install or upgrade it, in Debian as ibverbs-providers"
        } else {
            FABRIC
        };
        failed(format!("{} fails: {complaint}", self.tool.name()), remedy)
    }

    fn timed_out(&self) -> Miss {
        failed(
            format!(
                "{} has not ended after {} s",
                self.tool.name(),
                self.timeout.as_secs()
            ),
            FABRIC,
        )
    }
}

const FABRIC: &str = "see the kernel's log. Between two nodes, check that both have their rails in \
                      the same order, and that the fabric connects each pair";

fn relay(local: &mut PeerConnection, remote: &mut PeerConnection) {
    local.pass_to(remote);
    remote.pass_to(local);
}
