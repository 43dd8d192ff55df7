//! The CNI plugin. This is the inside of the `rdma-cni` binary, and no part of the library's
//! interface.

mod add;
mod backoff;
mod check;
mod config;
mod del;
mod device_info;
mod error;
mod gc;
mod reply;
mod select;
mod status;

use std::ffi::OsString;
use std::io::Read;

pub use self::config::Logging;
use self::config::{Environment, Netconf, Request, Verb};
use self::error::CniError;

/// What to print on stdout, and whether to exit with 0.
pub struct Reply {
    pub stdout: Option<String>,
    pub success: bool,
}

/// Serves one call, on the main thread. `start_log` is called once the configuration has said how to log.
pub fn run(
    variable: &dyn Fn(&str) -> Option<OsString>,
    stdin: impl Read,
    start_log: impl FnOnce(Logging),
) -> Reply {
    let environment = Environment(variable);
    let mut version = reply::LATEST;
    let verb = environment.verb();
    let is_del = matches!(verb, Ok(Verb::Del));
    let outcome = verb.map_err(CniError::from).and_then(|verb| {
        let text = config::read_text(stdin);
        let netconf = text
            .as_ref()
            .map_err(Clone::clone)
            .and_then(|text| Netconf::parse(text));
        if verb == Verb::Version {
            return Ok(Some(reply::versions(
                netconf.and_then(|netconf| netconf.version()).ok(),
            )));
        }
        let netconf = netconf?;
        start_log(netconf.logging());
        version = netconf.version()?;
        verb.check_version(version)?;
        serve(
            verb,
            &Request {
                environment,
                netconf,
                version,
            },
        )
    });
    match outcome {
        Ok(stdout) => Reply {
            stdout,
            success: true,
        },
        Err(failure) => {
            log::error!("{failure}");
            Reply {
                stdout: Some(reply::error(version, &failure, is_del)),
                success: false,
            }
        }
    }
}

fn serve(verb: Verb, request: &Request<'_>) -> Result<Option<String>, CniError> {
    match verb {
        Verb::Add => return add::run(request).map(Some),
        Verb::Del => del::run(request)?,
        Verb::Check => check::run(request)?,
        Verb::Gc => gc::run(request)?,
        Verb::Status => status::run(request)?,
        Verb::Version => {}
    }
    Ok(None)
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
    let attachment = crate::store::Attachment {
        network: "n".into(),
        container_id: "c".into(),
        ifname: "net1".into(),
    };
    let _ = (
        netconf.version(),
        netconf.logging(),
        netconf.network(),
        netconf.store(),
        netconf.valid_attachments(),
    );
    let _ = (netconf.selector("net1"), netconf.settings(&attachment));
    if let Ok(result) = netconf.result(reply::LATEST) {
        assert!(
            serde_json::from_str::<&serde_json::value::RawValue>(&result).is_ok(),
            "the result is not JSON"
        );
    }
}
