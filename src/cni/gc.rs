//! GC: clears this network's unlisted records whose device is home or gone.

use std::collections::HashSet;
use std::path::Path;

use log::info;

use super::config::Request;
use super::error::CniError;
use crate::custody::{Custodian, Host, is_left_by_a_crash};
use crate::error::Error;
use crate::files;
use crate::store::{Attachment, Listing};

pub(super) fn run(request: &Request<'_>) -> Result<(), CniError> {
    let (network, store) = (request.netconf.network()?, request.netconf.store()?);
    let scope = Scope {
        valid: request.netconf.valid_attachments()?,
        network,
    };
    let cleared = match Host::open() {
        // With no subsystem, every device is gone.
        Err(Error::NoSubsystem) => {
            let Listing {
                claims, damaged, ..
            } = scope.narrow(store.list()?);
            let damaged = damaged.into_iter().filter(|path| is_left_by_a_crash(path));
            let paths = claims.into_iter().map(|claim| claim.path).chain(damaged);
            paths
                .map(|path| files::remove(&path).map(|()| path))
                .collect::<Result<_, _>>()?
        }
        host => Custodian::begin(&host?, &store)?.collect(scope.narrow(store.list()?))?,
    };
    cleared
        .iter()
        .for_each(|path| info!("GC cleared {}", path.display()));
    Ok(())
}

struct Scope {
    network: String,
    valid: HashSet<(String, String)>,
}

impl Scope {
    fn narrow(&self, mut listing: Listing) -> Listing {
        listing
            .claims
            .retain(|claim| self.covers(&claim.path, claim.attachment()));
        listing
            .damaged
            .retain(|path| self.covers(path, Attachment::from_file_name(files::name_of(path))));
        listing
    }

    fn covers(&self, path: &Path, attachment: Option<Attachment>) -> bool {
        match attachment {
            Some(Attachment {
                network,
                container_id,
                ifname,
            }) => network == self.network && !self.valid.contains(&(container_id, ifname)),
            None => {
                let rest = files::name_of(path)
                    .strip_prefix(&self.network)
                    .and_then(|rest| rest.strip_prefix('-'));
                rest.is_some_and(|rest| {
                    !self
                        .valid
                        .iter()
                        .any(|(id, ifname)| rest == format!("{id}-{ifname}"))
                })
            }
        }
    }
}
