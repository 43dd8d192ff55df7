//! ADD, in one pass: parse, open the namespace, lock, observe, decide, record, act, confirm, reply.

mod act;
mod names;
mod observe;
mod plan;

use log::{debug, info, warn};

use self::observe::Observation;
use super::backoff::Backoff;
use super::config::{ConfigError, Request, Settings};
use super::error::{CniError, Refusal};
use super::select::{self, Search};
use crate::custody::Custodian;
use crate::error::Error;
use crate::store::{Role, Tenant, Terms};

const MAX_FILE_NAME_BYTES: usize = 255;

/// One try at attaching, under the lock.
struct Attempt<'a> {
    custodian: Custodian<'a>,
    search: &'a Search<'a>,
    tenant: &'a Tenant,
    settings: &'a Settings,
}

pub(super) fn run(request: &Request<'_>) -> Result<String, CniError> {
    let (attachment, store) = (request.attachment()?, request.netconf.store()?);
    let (selector, settings) = (
        request.netconf.selector(&attachment.ifname)?,
        request.netconf.settings(&attachment)?,
    );
    let result = request.netconf.result(request.version)?;
    if attachment.file_name().len() > MAX_FILE_NAME_BYTES {
        let problem = "is too long: with CNI_CONTAINERID and CNI_IFNAME it names a file, of 255 bytes at most".into();
        return Err(ConfigError::Key {
            key: "name".into(),
            problem,
        }
        .into());
    }

    let (host, pod) = select::open_both(request, selector.needs_interface())?;
    if host.is_shared() && !settings.passes_shared_mode {
        return Err(Error::SharedMode.into());
    }
    let tenant = Tenant {
        attachment,
        pod: request.environment.pod_name(),
        boot_id: host.boot_id.clone(),
        netns_path: pod.namespace.netns()?.path().into(),
        netns: pod.id,
    };
    let search = Search {
        selector: &selector,
        host: &host,
        pod: &pod,
        store: &store,
    };

    let mut backoff = Backoff::of_seconds(10);
    let terms = loop {
        let custodian = Custodian::begin(&host, &store)?;
        let outcome = Attempt {
            custodian,
            search: &search,
            tenant: &tenant,
            settings: &settings,
        }
        .run();
        match outcome {
            Err(CniError::Refused(away @ Refusal::Away { .. })) if backoff.pause() => {
                debug!("waited: {away}")
            }
            outcome => break outcome?,
        }
    };
    report(&terms, &tenant);
    Ok(result)
}

impl Attempt<'_> {
    fn run(self) -> Result<Terms, CniError> {
        let seen: Observation = self.observe()?;
        let terms = self.decide(&seen)?;
        debug!("decided on {terms:?}");
        self.record_and_act(&seen, &terms)?;
        if seen.device.node_guid.0 == 0 {
            warn!(
                "{} has an all-zero node GUID, so RDMA CM will fail on it: set the VF's MAC address, then unbind and \
                 rebind its driver",
                terms.host_name
            );
        }
        Ok(terms)
    }
}

fn report(terms: &Terms, tenant: &Tenant) {
    let action = match terms.role {
        Role::Moved => "moved",
        Role::Found => "found",
        Role::Shared => "shared",
    };
    let renamed = if terms.pod_name == terms.host_name {
        String::new()
    } else {
        format!(" as {}", terms.pod_name)
    };
    let (attachment, device) = (&tenant.attachment, &terms.host_name);
    let pod = tenant.pod.describe(&attachment.container_id);
    info!(
        "ADD {action} {device}{renamed} for {} of {pod} on network {}",
        attachment.ifname, attachment.network
    );
}
