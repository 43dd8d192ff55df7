//! What a pod has: its devices, its *rails*, which are the ports that its applications should use, and
//! the environment variables that name those.
//!
//! Nothing here takes a lock, or waits for another pod's ADD or DEL.

mod devices;
mod holdings;
mod ports;
mod variables;

use self::devices::PodDevices;
pub(crate) use self::holdings::{Holdings, PodNetwork, PodRef};
pub use self::ports::Rail;
pub(crate) use self::variables::DEVICES;
pub use self::variables::{Library, Variables};
use crate::error::Result;
use crate::kernel::namespace::Namespace;
use crate::kernel::netns::is_in_initial_namespace;
use crate::qos;
use crate::state::store::Store;
use crate::survey::{Host, Standing};
use crate::types::device::DeviceName;

/// The rails of a pod, for a caller on the host.
pub(crate) fn rails_of(store: &Store, pod: PodRef) -> Result<Vec<Rail>> {
    if pod.is_the_host() {
        return rails_of_caller(store);
    }
    let host = Host::open()?;
    let mut rails = Holdings::read(&host, store, pod.network, pod.claimed)?
        .into_devices(&host, None)?
        .rails()?;

    // Where no record of ours has the type of service, the kernel may be able to say.
    for rail in &mut rails {
        if rail.is_roce
            && rail.tos.is_none()
            && let Ok(values) = qos::type_of_service(&rail.device, &[rail.port])
        {
            rail.tos = values.get(&rail.port).copied();
        }
    }
    Ok(rails)
}

/// The rails of the caller's own namespace. This needs no privilege. What only the host knows is
/// taken from the variables that the NRI plugin has set, if it has.
pub(crate) fn rails_of_caller(store: &Store) -> Result<Vec<Rail>> {
    let own = Host::open()?;
    let listed = variables::inherited_devices()?;

    let records = store.load();
    let devices = PodDevices::of_caller(&own, &records, listed)?;
    let mut rails = devices.rails()?;

    // The host's network has every free device, and not only those that the caller was given.
    if is_in_initial_namespace()? || own.standing(&records.all)? == Standing::Recorded {
        rails = ports::active(&devices.namespace, rails)?;
        rails = with_open_files(&devices.namespace, rails)?;
    }

    let inherited_tos = variables::inherited_tos()?;
    for rail in &mut rails {
        rail.tos = inherited_tos.or(rail.tos);
    }
    Ok(rails)
}

/// The rails of a container that has got its files from somebody else. `is_listed` says whether it
/// has a `uverbsN`, and `pod` is `None` for one on the host's network.
#[cfg(feature = "nri")]
pub(crate) fn rails_of_files(
    host: &Host,
    pod: Option<&Namespace>,
    is_listed: impl Fn(&crate::CharDevice) -> bool,
) -> Result<Vec<Rail>> {
    let namespace = pod.unwrap_or(&host.namespace);
    let has_file = |name: &DeviceName| {
        let file = devices::verbs_file(namespace, name)?;
        Ok(!name.is_private() && file.is_some_and(|file| is_listed(&file)))
    };

    let mut names = Vec::new();
    for name in devices::usable_devices(namespace, has_file)? {
        if has_file(&name)? {
            names.push(name);
        }
    }
    let rails = ports::choose(
        namespace,
        &names,
        &crate::resolve::interfaces_on(namespace, &names)?,
    )?;
    match pod {
        Some(_) => Ok(rails),
        None => ports::active(namespace, rails),
    }
}

/// The rails whose files the caller can open. If it has none, they all stay, for `doctor` to explain.
fn with_open_files(namespace: &Namespace, rails: Vec<Rail>) -> Result<Vec<Rail>> {
    let mut open = Vec::new();
    for rail in &rails {
        if devices::can_open(namespace, &rail.device)? {
            open.push(rail.clone());
        }
    }
    Ok(if open.is_empty() { rails } else { open })
}
