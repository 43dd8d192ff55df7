//! The CNI plugin: turns a call into a request for `attach`, and the outcome into a reply. This is
//! the inside of the `rdma-cni` binary, and no part of the library's interface.

mod add;
mod call;
mod check;
mod claimed;
mod command_line;
pub(super) mod config;
mod del;
mod device_info;
mod error;
mod gc;
mod install;
mod log_file;
mod reply;
mod status;
mod summary;

use std::ffi::OsString;
use std::io::Read;

use self::call::Call;
pub use self::command_line::main;
pub use self::config::Logging;
use self::config::{ConfigError, Environment, Netconf, SpecVersion, Verb};
use self::error::CniError;
pub use self::error::code_of;
use crate::state::journal::Entry;

/// What to print on stdout, and whether to exit with 0.
pub struct Reply {
    pub stdout: Option<String>,
    pub success: bool,
    /// The journal's entry, still without its times and its warnings. A call that had nothing to
    /// do has none.
    pub entry: Option<Entry>,
}

/// Looks up an environment variable.
pub type GetEnv<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// Serves one call, from any thread. `start_log` is called once the configuration has said how to
/// log.
pub fn run(variables: GetEnv<'_>, stdin: impl Read, start_log: impl FnOnce(Logging)) -> Reply {
    let environment = Environment(variables);
    let verb = environment.verb().ok();
    if verb == Some(Verb::Version) {
        return Reply {
            stdout: Some(reply::versions(read_version(stdin).ok())),
            success: true,
            entry: None,
        };
    }

    // An error is written in the caller's version, once that is known.
    let mut version = reply::LATEST;
    let mut entry = Entry::of_call(environment);

    let (stdout, success) = match serve(environment, stdin, start_log, &mut version, &mut entry) {
        Ok(stdout) => {
            if !entry.message.is_empty() {
                log::info!("{}", entry.message);
            }
            // A runtime asks for the status every few seconds.
            entry.is_idle |= verb == Some(Verb::Status);
            (stdout, true)
        }
        Err(error) => {
            entry.code = error.code;
            entry.message = error.message.clone();
            log::error!("{}", entry.describe_failure());
            (Some(reply::error(version, &error, verb)), false)
        }
    };

    Reply {
        stdout,
        success,
        entry: (!entry.is_idle).then_some(entry),
    }
}

/// Returns what to print, if anything. Each verb adds to `entry` what it learns.
fn serve(
    environment: Environment<'_>,
    stdin: impl Read,
    start_log: impl FnOnce(Logging),
    version: &mut SpecVersion,
    entry: &mut Entry,
) -> Result<Option<String>, CniError> {
    let verb = environment.verb()?;
    let text = config::read_text(stdin)?;
    let netconf = Netconf::parse(&text)?;

    start_log(netconf.logging());
    entry.network = netconf.network().ok();
    *version = netconf.version()?;
    verb.check_version(*version)?;

    let call = Call {
        environment,
        netconf,
        version: *version,
    };
    // A wrong value fails ADD, so the other verbs find nothing that such a network has taken.
    let takes_claimed = call.netconf.takes_claimed_devices();
    match verb {
        Verb::Add if takes_claimed.clone()? => return Ok(Some(claimed::add(&call, entry)?)),
        Verb::Del if takes_claimed == Ok(true) => claimed::del(&call, entry)?,
        Verb::Check if takes_claimed == Ok(true) => claimed::check(&call, entry)?,
        // The runtime would hold the whole node for not ready.
        Verb::Status if takes_claimed == Ok(true) => {}
        Verb::Add => return Ok(Some(add::run(&call, entry)?)),
        Verb::Del => del::run(&call, entry)?,
        Verb::Check => check::run(&call, entry)?,
        Verb::Gc => gc::run(&call, entry)?,
        Verb::Status => status::run(&call)?,
        Verb::Version => {}
    }
    Ok(None)
}

fn read_version(stdin: impl Read) -> Result<SpecVersion, ConfigError> {
    let text = config::read_text(stdin)?;
    Netconf::parse(&text)?.version()
}

/// Reads every key of a configuration, which may not panic.
#[cfg(any(test, fuzzing))]
pub(crate) fn decode_any(bytes: &[u8]) {
    let Ok(text) = config::read_text(bytes) else {
        return;
    };
    let Ok(netconf) = Netconf::parse(&text) else {
        return;
    };
    let attachment = crate::state::attachment::Attachment {
        network: "n".into(),
        container_id: "c".into(),
        ifname: "net1".into(),
    };

    let _ = netconf.version();
    let _ = netconf.logging();
    let _ = netconf.network();
    let _ = netconf.store();
    let _ = netconf.valid_attachments("n");
    let _ = netconf.unknown_keys();
    let _ = netconf.selector("net1");
    let _ = netconf.takes_claimed_devices();
    let _ = netconf.settings(&attachment, &Default::default());

    if let Ok(result) = netconf.result(reply::LATEST) {
        let parsed = serde_json::from_str::<&serde_json::value::RawValue>(&result);
        assert!(parsed.is_ok(), "the result is not JSON");
    }
}
