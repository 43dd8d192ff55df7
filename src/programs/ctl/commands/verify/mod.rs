//! `rdmactl verify`: takes each device through a pod's life, and says which steps work.
//!
//! `choice` finds the devices, `plan` decides what each one's test may take, and `life` runs it. `inside`
//! has the steps that move nothing, which are all that runs in a real pod.

mod choice;
mod configure;
mod counters;
mod ends;
mod inside;
mod interface;
mod life;
mod markdown;
mod network;
mod peer;
mod plan;
mod report;
mod runtime;
mod sandbox;
mod setting;
mod state;
mod steps;
mod subject;
mod test_namespace;
mod tool;
mod traffic;
mod undo;
mod waiting;

use std::fs::File;
use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use nix::unistd::geteuid;

use self::network::Network;
use self::peer::{Meeting, Peer};
use self::setting::Setting;
use self::steps::{Outcome, Results, Step};
use self::subject::{Subject, Verdict};
use self::test_namespace::TestNamespace;
use self::tool::Tool;
pub use self::undo::{killed_tests, undo_killed_tests};
use self::waiting::{INTERRUPTED, is_interrupted};
use crate::programs::ctl::context::{CNI_BIN_DIR, Context};
use crate::programs::ctl::device::argument::DeviceArgument;
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::system::node_root;
use crate::programs::ctl::system::vantage::Vantage;
use crate::programs::ctl::system::versions::Versions;
use crate::programs::ctl::{output, server};
use crate::{NamespaceMode, NodeDevice, Sysfs};

#[derive(clap::Args)]
pub struct Args {
    /// Test these devices, each by its name, its bus ID or its interface
    #[arg(required_unless_present_any = ["all", "network"], value_name = "DEVICE")]
    devices: Vec<DeviceArgument>,
    /// Test every free device that has a link, or in a pod every device of the pod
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
    /// Send the traffic with this program [default: one that is installed]
    #[arg(long, value_enum)]
    tool: Option<Tool>,
    /// Send no traffic, and pass without it
    #[arg(long, conflicts_with_all = ["tool", "listen", "peer"])]
    no_traffic: bool,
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
        sends_traffic: !args.no_traffic,
        wait: Duration::from_secs(args.wait.into()),
        is_shared: Sysfs::open("/sys")?.mode()? == NamespaceMode::Shared,
        is_nested: vantage == Vantage::NestedNode,
    };
    let mut subjects = match vantage {
        Vantage::Pod => choice::in_pod(&setting, &args.devices)?,
        Vantage::NodesContainer { .. } => return Err(Error::NeedsNode("verify")),
        Vantage::Host | Vantage::NestedNode => subjects_on_node(&setting, args)?,
    };

    waiting::catch_signals().map_err(|cause| Error::Verify(cause.to_string()))?;
    test_each(&setting, args, &mut subjects)?;
    let verdict = judge(&subjects);

    let versions = Versions::read(&args.cni_bin_dir);
    if let Some(mut file) = report_file {
        // An earlier report stays until there is a new one. A pipe has no length.
        let _ = file.set_len(0);
        file.write_all(markdown::report(&versions, &subjects).as_bytes())
            .map_err(unwritable)?;
    }
    let printed = if context.json {
        report::print_json(verdict.is_ok(), &versions, &subjects)
    } else {
        report::print_table(&subjects)
    };
    // A closed pipe must not turn a failure into exit status 0.
    verdict.and(printed)
}

fn subjects_on_node(setting: &Setting<'_>, args: &Args) -> Result<Vec<Subject>> {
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

    let failures = undo_killed_tests(&setting.context.node(), false);
    failures.into_iter().for_each(output::note);
    choice::on_node(setting, &args.devices, !args.yes)
}

fn test_each(setting: &Setting<'_>, args: &Args, subjects: &mut [Subject]) -> Result<()> {
    let is_left_out = |subject: &Subject| args.all && subject.results.unfitness().is_some();
    let tested = subjects.iter().filter(|subject| !is_left_out(subject));
    let rails = Vec::from_iter(tested.map(|subject| subject.device.name.to_string()));
    let mut peer = meet_peer(args, &rails)?;

    let mut rail = 0;
    let mut has_stopped = false;
    for subject in subjects {
        if !is_left_out(subject) {
            let partner = peer.as_ref().and_then(|peer| peer.rails.get(rail));
            let partner = partner.map(|name| format!(" with the other node's {name}"));
            rail += 1;

            let mut meeting = Meeting::new(peer.as_mut());
            if !subject.results.has_failed() && !has_stopped && !is_interrupted() {
                output::note(format_args!(
                    "testing {}{} ({rail} of {})",
                    subject.device.name,
                    partner.unwrap_or_default(),
                    rails.len()
                ));
                test(setting, subject, &mut meeting);
            }
            meeting.close();
        }

        // A test can also find that its device is unfit.
        subject.verdict = if let Some(reason) = subject.results.unfitness().filter(|_| args.all) {
            let name = &subject.device.name;
            output::note(format_args!("{name} is left out, because {reason}"));
            Verdict::LeftOut(reason.into())
        } else if subject.results.has_failed() {
            Verdict::Failed
        } else if has_stopped || is_interrupted() {
            Verdict::NotTested
        } else {
            Verdict::Passed
        };
        has_stopped |= subject.results.stops_the_run;
    }
    Ok(())
}

/// Nothing is touched until the other node has come, with as many rails as we have.
fn meet_peer(args: &Args, rails: &[String]) -> Result<Option<Peer>> {
    match (args.listen, &args.peer) {
        (Some(address), _) => Peer::accept(address, rails).map(Some),
        (_, Some(host)) => Peer::connect(host, rails).map(Some),
        (None, None) => Ok(None),
    }
}

fn test(setting: &Setting<'_>, subject: &mut Subject, meeting: &mut Meeting<'_>) {
    let Subject {
        device,
        port_in_pod,
        results,
        ..
    } = subject;
    let started = match *port_in_pod {
        Some(port) => test_in_pod(setting, device, port, meeting, results),
        None => life::run(setting, device, meeting, results),
    };
    if let Err(miss) = started {
        results.note(Step::Free, Err(miss));
    }
}

fn test_in_pod(
    setting: &Setting<'_>,
    device: &NodeDevice,
    port: u32,
    meeting: &mut Meeting<'_>,
    results: &mut Results,
) -> Outcome<()> {
    use Step::{Add, DeadNamespace, Del, Free, Isolation, Settings};

    let place = TestNamespace {
        sandbox: None,
        is_a_real_pod: true,
        device: &device.name,
        port: Some(port),
        expects_address: false,
        counters: &Sysfs::open("/sys")?,
    };
    results.skip(
        &[Free, Add, Isolation, Settings, Del, DeadNamespace],
        "only a test on the node can",
    );
    inside::run(setting, &place, meeting, results);
    Ok(())
}

fn judge(all: &[Subject]) -> Result<()> {
    let failed = all.iter().filter(|one| one.verdict == Verdict::Failed);
    let failed = Vec::from_iter(failed.map(|one| one.device.name.as_str()));

    let problem = if is_interrupted() {
        INTERRUPTED.into()
    } else if all.iter().all(Subject::is_left_out) {
        "no device was tested, since none is both free and able to carry traffic".into()
    } else if failed.is_empty() {
        return Ok(());
    } else {
        format!("a step has failed for {}", failed.join(", "))
    };
    Err(Error::Verify(problem))
}
