//! Looks into the node's other namespaces.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::nldev::Device;
use crate::kernel::netns::{Netns, NetnsId, search};
use crate::store::Details;

/// A namespace and the devices that it had. It does not keep the namespace alive.
pub(crate) struct Site {
    pub path: PathBuf,
    pub id: NetnsId,
    pub devices: Vec<Device>,
}

impl Site {
    pub fn at(path: &Path) -> Result<Self> {
        let namespace = Namespace::of(Netns::open(path)?);
        Ok(Self {
            path: path.into(),
            id: namespace.id()?,
            devices: namespace.netlink()?.devices()?,
        })
    }
}

/// Every namespace but ours that a mount, a process or one of `also` leads to, and what kept us out
/// of the others. One that ends meanwhile is no error.
pub(crate) fn sites<'a>(
    also: impl IntoIterator<Item = &'a Path>,
) -> Result<(Vec<Site>, Vec<Error>)> {
    let mut paths = search::all()?;
    paths.extend(
        also.into_iter()
            .filter_map(|path| Some((search::inode_at(path).ok()??, path.into()))),
    );
    let home = Netns::current()?.inode();
    paths.remove(&home);
    let (mut sites, mut errors) = (Vec::new(), Vec::new());
    for path in paths.values() {
        match Site::at(path) {
            Ok(site) if site.id.inode != home => sites.push(site),
            Ok(_) | Err(Error::NoNamespace(_) | Error::NotANamespace(_)) => {}
            Err(error) => errors.push(error),
        }
    }
    Ok((sites, errors))
}

fn verified(path: &Path, id: NetnsId) -> Option<Namespace> {
    let namespace = Namespace::of(
        Netns::open(path)
            .ok()
            .filter(|netns| netns.inode() == id.inode)?,
    );
    (namespace.id().ok()? == id).then_some(namespace)
}

/// The record's namespace, if its path still names it: the sign of a live pod.
pub(crate) fn at_its_path(details: &Details) -> Option<Namespace> {
    verified(&details.netns_path, details.netns)
}

/// The record's namespace, by its path or through anything else that keeps it alive.
pub(crate) fn by_any_path(details: &Details) -> Option<Namespace> {
    at_its_path(details).or_else(|| {
        verified(
            search::all().ok()?.get(&details.netns.inode)?,
            details.netns,
        )
    })
}

/// Whether the record's namespace lives. It enters none while the path looks unchanged.
pub(crate) fn is_alive(details: &Details) -> bool {
    search::inode_at(&details.netns_path).is_ok_and(|inode| inode == Some(details.netns.inode))
        || by_any_path(details).is_some()
}
