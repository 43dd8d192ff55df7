//! `rdmactl verify`: takes each device through a pod's life, and says which steps work.
//!
//! `plan` decides what a device's test may take, and `life` runs it. `inside` has the steps that
//! move nothing, which are all that runs in a real pod.

mod configuration;
mod configure;
mod counters;
mod inside;
mod interface;
mod life;
mod network;
mod peer;
mod plan;
mod report;
mod runtime;
mod sandbox;
mod setting;
mod state;
mod steps;
mod test_namespace;
mod tool;
mod traffic;
mod undo;
mod waiting;

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use nix::unistd::geteuid;

use self::network::Network;
use self::peer::{Meeting, Offer, Peer};
use self::plan::TestPlan;
use self::report::{AdapterModel, Tested};
use self::setting::Setting;
use self::steps::{Miss, Results, Step};
use self::test_namespace::TestNamespace;
use self::tool::Tool;
pub use self::undo::{killed_tests, undo_killed_tests};
use crate::programs::ctl::context::{CNI_BIN_DIR, Context};
use crate::programs::ctl::device::argument::DeviceArgument;
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::system::node_root;
use crate::programs::ctl::system::vantage::Vantage;
use crate::programs::ctl::system::versions::Versions;
use crate::programs::ctl::{output, server};
use crate::{Inventory, NamespaceMode, NodeDevice, Sysfs, pod};

#[derive(clap::Args)]
pub struct Args {
    /// Test these devices, each by its name, its bus ID or its interface
    #[arg(required_unless_present_any = ["all", "network"], value_name = "DEVICE")]
    devices: Vec<DeviceArgument>,
    /// Test every free device, or in a pod every device of the pod
    #[arg(long, conflicts_with = "devices")]
    all: bool,
    /// Run this conflist or NetworkAttachmentDefinition, instead of our plugin alone
    #[arg(long, value_name = "FILE")]
    network: Option<PathBuf>,
    /// Wait for another node that names this one as its peer, and send the traffic between the two [default: :24792]
    #[arg(long, value_name = "ADDR", num_args = 0..=1, default_missing_value = ":24792", value_parser = server::address)]
    listen: Option<SocketAddr>,
    /// Send the traffic to this node, which runs --listen
    #[arg(long, value_name = "HOST[:PORT]", conflicts_with = "listen")]
    peer: Option<String>,
    /// Send the traffic with this program [default: the first that is installed]
    #[arg(long, value_enum)]
    tool: Option<Tool>,
    /// Also write a Markdown report, which names neither the node nor an address
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Wait this long for a port, a GID or a dead namespace's device
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    wait: u16,
    /// Look for the runtime's plugins in this directory
    #[arg(long, value_name = "DIR", default_value = CNI_BIN_DIR, value_parser = node_root::path)]
    cni_bin_dir: PathBuf,
    /// On a terminal, start without asking
    #[arg(long, short)]
    yes: bool,
}

/// A device to test. In a pod each port is tested on its own.
struct Subject {
    device: NodeDevice,
    port_in_pod: Option<u32>,
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    context.need_kernel("verify")?;

    // The user's files are opened where the user is, and a wrong path costs no test.
    let network = args.network.as_deref().map(Network::read).transpose()?;
    let unwritable = |cause| Error::File {
        path: args.report.clone().unwrap_or_default(),
        cause,
    };
    let open = |path| File::options().append(true).create(true).open(path);
    let report_file = args
        .report
        .as_ref()
        .map(open)
        .transpose()
        .map_err(unwritable)?;
    node_root::enter_if_mounted();

    let vantage = Vantage::of_caller(&context.node(), &args.cni_bin_dir)?;
    let setting = Setting {
        context,
        cni_bin_dir: &args.cni_bin_dir,
        network,
        tool: args.tool,
        wait: Duration::from_secs(args.wait.into()),
        has_peer: args.listen.is_some() || args.peer.is_some(),
        is_shared: Sysfs::open("/sys")?.mode()? == NamespaceMode::Shared,
        is_nested: vantage == Vantage::NestedNode,
    };
    let rails = match vantage {
        Vantage::Pod => rails_of_pod(&setting, &args.devices)?,
        Vantage::NodesContainer { .. } => return Err(Error::NeedsNode("verify")),
        Vantage::Host | Vantage::NestedNode => rails_of_node(&setting, args)?,
    };

    waiting::catch_signals().map_err(|cause| Error::Verify(cause.to_string()))?;
    let mut peer = meet_peer(args, rails.len())?;
    let mut all = Vec::new();
    for (number, rail) in rails.into_iter().enumerate() {
        all.push(test(&setting, rail, Meeting::new(number, peer.as_mut())));
    }

    let versions = Versions::read(&args.cni_bin_dir);
    if let Some(mut file) = report_file {
        // An earlier report stays until there is a new one. A pipe has no length.
        let _ = file.set_len(0);
        file.write_all(report::markdown(&versions, &all).as_bytes())
            .map_err(unwritable)?;
    }
    let printed = if context.json {
        report::print_json(&versions, &all)
    } else {
        report::print_table(&all)
    };

    let has_sent = |tested: &Tested| {
        !matches!(
            tested.results.of(Step::Traffic),
            Some(Err(Miss::NotTested(_)))
        )
    };
    if !all.iter().all(has_sent) {
        output::note("not every device has sent traffic, so the node is not proven");
    }

    // A closed pipe must not turn a failure into exit status 0.
    let failures = all
        .iter()
        .filter(|tested| tested.results.last_failure().is_some())
        .count();
    match failures {
        _ if waiting::is_interrupted() => Err(Error::Verify(waiting::INTERRUPTED.into())),
        0 => printed,
        _ => Err(Error::Verify(format!(
            "{failures} of the {} devices failed a step",
            all.len()
        ))),
    }
}

/// Says what their tests will disturb, and on a terminal asks whether to go on.
fn rails_of_node(setting: &Setting<'_>, args: &Args) -> Result<Vec<Subject>> {
    if !geteuid().is_root() {
        return Err(Error::Verify("on a node, verify needs root".into()));
    }
    let names_one = setting
        .network
        .as_ref()
        .is_some_and(|network| !network.named_devices().is_empty());
    if args.devices.is_empty() && !args.all && !names_one {
        return Err(Error::Usage(
            "that network names no device, so name one, or pass --all",
        ));
    }
    undo_killed_tests(false).into_iter().for_each(output::note);

    let mut rails = Vec::new();
    let mut disturbs = false;
    for device in plan::choose(setting.context, &args.devices, setting.network.as_ref())? {
        match TestPlan::make(setting, &device) {
            Ok(ref plan)
                if let Some(interface) = plan.addressed_interface().filter(|_| args.all) =>
            {
                let reason = format!("its interface {interface} has addresses; name it to test it");
                output::note(format_args!(
                    "{} is left out, because {reason}",
                    device.name
                ));
                continue;
            }
            Ok(plan) => {
                output::note(format_args!(
                    "{} {}",
                    device.name,
                    plan.disturbance(setting)
                ));
                disturbs = true;
            }
            Err(Miss::Failed { message, .. }) if args.all => {
                output::note(format_args!(
                    "{} is left out, because {message}",
                    device.name
                ));
                continue;
            }
            // Its test ends at the first step, which says why.
            Err(_) => {}
        }
        rails.push(Subject {
            device,
            port_in_pod: None,
        });
    }

    if rails.is_empty() {
        return Err(Error::Verify("this node has no free RDMA device".into()));
    }
    if disturbs
        && !args.yes
        && io::stdin().is_terminal()
        && io::stderr().is_terminal()
        && !is_confirmed()
    {
        return Err(Error::Verify("nothing was tested".into()));
    }
    Ok(rails)
}

fn is_confirmed() -> bool {
    let _ = write!(io::stderr(), "Go on? [y/N] ");
    let answer = io::stdin().lines().next().and_then(io::Result::ok);
    answer.is_some_and(|answer| answer.trim_start().starts_with(['y', 'Y']))
}

fn rails_of_pod(setting: &Setting<'_>, wanted: &[DeviceArgument]) -> Result<Vec<Subject>> {
    if setting.network.is_some() {
        return Err(Error::NeedsNode("--network"));
    }
    let visible = Inventory::of_sysfs("/sys")?.devices;

    let mut rails = Vec::new();
    for rail in pod::rails_of_caller(setting.context.node().store())? {
        let device = visible.iter().find(|device| device.name == rail.device);
        rails.extend(device.map(|device| Subject {
            device: device.clone(),
            port_in_pod: Some(rail.port),
        }));
    }
    if let Some(absent) = wanted
        .iter()
        .find(|wanted| !rails.iter().any(|rail| wanted.fits(&rail.device)))
    {
        return Err(Error::NotInPod(absent.to_string()));
    }

    rails.retain(|rail| wanted.is_empty() || wanted.iter().any(|wanted| wanted.fits(&rail.device)));
    if rails.is_empty() {
        return Err(Error::NoRails);
    }
    Ok(rails)
}

/// Nothing is touched until the other node has come, with as many rails as we have.
fn meet_peer(args: &Args, rails: usize) -> Result<Option<Peer>> {
    let mut peer = match (args.listen, &args.peer) {
        (Some(address), _) => {
            Peer::listen(address).map_err(|cause| Error::Serve { address, cause })?
        }
        (_, Some(host)) => {
            Peer::at(host).map_err(|cause| Error::Verify(format!("cannot find {host}: {cause}")))?
        }
        (None, None) => return Ok(None),
    };

    output::note("waiting for the other node");
    let problem = match peer.meet(&Offer {
        rail: rails,
        ..Offer::default()
    }) {
        Ok((_, theirs)) if theirs.rail == rails => return Ok(Some(peer)),
        Ok((_, theirs)) => format!(
            "this node has {rails} rails to test, and the other {}; name the devices",
            theirs.rail
        ),
        Err(Miss::Failed { message, remedy }) => format!("{message}; {remedy}"),
        Err(Miss::NotTested(reason)) => reason,
    };
    Err(Error::Verify(problem))
}

fn test(
    setting: &Setting<'_>,
    Subject {
        device,
        port_in_pod,
    }: Subject,
    mut meeting: Meeting<'_>,
) -> Tested {
    let hardware = AdapterModel::read(&device.name);
    let mut results = Results::default();

    let started = match port_in_pod {
        _ if waiting::is_interrupted() => Ok(()),
        Some(port) => test_in_pod(setting, &device, port, &mut meeting, &mut results),
        None => life::run(setting, &device, &mut meeting, &mut results),
    };
    if let Err(miss) = started {
        results.note(Step::Free, Err(miss));
    }

    // If the test did not get as far as its traffic, the other node still waits to hear that.
    let _ = meeting.hold(Offer::default());
    let reason = match results.last_failure() {
        Some(step) if !waiting::is_interrupted() => format!("the step {} has failed", step.name()),
        _ => waiting::INTERRUPTED.into(),
    };
    results.skip(&Step::ALL, &reason);
    Tested {
        device,
        hardware,
        results,
    }
}

fn test_in_pod(
    setting: &Setting<'_>,
    device: &NodeDevice,
    port: u32,
    meeting: &mut Meeting<'_>,
    results: &mut Results,
) -> steps::Outcome<()> {
    use Step::{Add, DeadNamespace, Del, Free, Isolation, Settings};

    let place = TestNamespace {
        sandbox: None,
        device: &device.name,
        port: Some(port),
        expects_address: false,
        is_left_down: false,
        counters: &Sysfs::open("/sys")?,
    };
    results.skip(
        &[Free, Add, Isolation, Settings, Del, DeadNamespace],
        "only a test on the node can",
    );
    inside::run(setting, &place, device, meeting, results);
    Ok(())
}
