//! Decides the terms on which the pod gets the device.

use log::warn;

use super::super::config::Settings;
use super::super::error::{CniError, Refusal};
use super::Attempt;
use super::observe::Observation;
use crate::qos;
use crate::store::{Role, Terms};
use crate::types::device::DeviceName;
use crate::types::qos::PortQos;

impl Attempt<'_> {
    /// Refuses whatever can be foreseen to fail, before anything is changed.
    pub(super) fn decide(&self, seen: &Observation) -> Result<Terms, CniError> {
        let (host, pod, device) = (self.custodian.host, self.search.pod, &seen.device);
        if host.is_shared() {
            return Ok(untouched(Role::Shared, &device.name, Vec::new()));
        }
        // Under CNI_NETNS_OVERRIDE the pod is the host, and a move would only tear down its users.
        let is_there = seen.in_pod || pod.id.inode == host.namespace.netns()?.inode();
        if !is_there {
            self.spare_ipoib(seen)?;
        }
        let base = match seen.predecessors.first() {
            Some(earlier) => earlier.record.terms(),
            None => {
                let sysfs = if seen.in_pod {
                    pod.namespace.sysfs()?
                } else {
                    host.namespace.sysfs()?
                };
                let host_qos = qos::read(self.custodian.lock.file(), sysfs, device)?;
                untouched(
                    if is_there { Role::Found } else { Role::Moved },
                    &device.name,
                    host_qos,
                )
            }
        };
        let terms = amend(base, self.settings)?;
        if self
            .settings
            .pod_name
            .as_ref()
            .is_some_and(|wanted| *wanted != terms.pod_name)
        {
            warn!(
                "{} keeps the name {}, which this pod's first attachment gave it",
                terms.host_name, terms.pod_name
            );
        }
        if self.settings.qos != crate::types::qos::QosRequest::default()
            && terms.host_qos.is_empty()
        {
            warn!(
                "rdmaQoS is not applied, because {} has no RoCE port",
                terms.host_name
            );
        }
        if self.renames(seen, &terms) {
            self.make_room_for(&terms.pod_name, device)?;
        }
        Ok(terms)
    }

    pub(super) fn renames(&self, seen: &Observation, terms: &Terms) -> bool {
        self.settings.pod_name.is_some() && terms.pod_name != seen.device.name
    }

    /// A move destroys the device's IPoIB interfaces, and makes them anew on the host.
    fn spare_ipoib(&self, seen: &Observation) -> Result<(), CniError> {
        let device = &seen.device;
        if device.protocol.as_deref() == Some("roce") && device.last_port == 1 {
            return Ok(());
        }
        let Some(link) = self.search.link()?.filter(|link| link.is_ipoib) else {
            return Ok(());
        };
        if self
            .search
            .devices_of(&link)?
            .iter()
            .any(|mapping| mapping.device == device.name)
        {
            return Err(Refusal::Ipoib {
                ifname: link.name,
                device: device.name.clone(),
            }
            .into());
        }
        Ok(())
    }
}

fn untouched(role: Role, name: &DeviceName, host_qos: Vec<PortQos>) -> Terms {
    Terms {
        role,
        host_name: name.clone(),
        pod_name: name.clone(),
        host_qos,
        pod_qos: crate::types::qos::QosRequest::default(),
    }
}

/// Adds what this attachment asks for to what the pod's earlier ones agreed. The originals stay.
fn amend(mut terms: Terms, settings: &Settings) -> Result<Terms, Refusal> {
    if let Some(name) = settings
        .pod_name
        .as_ref()
        .filter(|_| terms.pod_name == terms.host_name)
    {
        terms.pod_name = name.clone();
    }
    if settings.qos.tos.is_some() && terms.host_qos.iter().any(|port| port.tos.is_none()) {
        return Err(Refusal::NoConnectionManager(terms.host_name));
    }
    if !terms.host_qos.is_empty() {
        terms.pod_qos = crate::types::qos::QosRequest {
            tos: settings.qos.tos.or(terms.pod_qos.tos),
            tc: settings.qos.tc.or(terms.pod_qos.tc),
        };
    }
    Ok(terms)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn device(ports: &[Option<u8>]) -> Terms {
        let ports = ports.iter().map(|tos| PortQos {
            port: 1,
            tos: *tos,
            roce_v1: false,
            tc: None,
        });
        untouched(Role::Moved, &"mlx5_0".parse().unwrap(), ports.collect())
    }

    fn asks(name: &str, tos: Option<u8>, tc: Option<u8>) -> Settings {
        Settings {
            pod_name: name.parse().ok(),
            qos: crate::types::qos::QosRequest { tos, tc },
            ..Settings::default()
        }
    }

    #[test]
    fn two_attachments_add_up_and_keep_the_originals() {
        for (first, second, expected) in [
            (
                asks("", None, None),
                asks("", None, None),
                ("mlx5_0", None, None),
            ),
            (
                asks("a", Some(1), None),
                asks("b", None, Some(2)),
                ("a", Some(1), Some(2)),
            ),
            (
                asks("", Some(1), None),
                asks("b", Some(3), None),
                ("b", Some(3), None),
            ),
        ] {
            let host = device(&[Some(106)]);
            let terms = amend(amend(host.clone(), &first).unwrap(), &second).unwrap();
            assert_eq!(
                (terms.pod_name.as_str(), terms.pod_qos.tos, terms.pod_qos.tc),
                expected
            );
            assert_eq!(
                (terms.host_name, terms.host_qos),
                (host.host_name, host.host_qos)
            );
        }
    }

    #[test]
    fn a_type_of_service_needs_the_connection_manager_but_only_on_roce() {
        assert!(matches!(
            amend(device(&[None]), &asks("", Some(1), None)),
            Err(Refusal::NoConnectionManager(_))
        ));
        assert!(amend(device(&[None]), &asks("", None, Some(1))).is_ok());
        assert_eq!(
            amend(device(&[]), &asks("", Some(1), Some(1))).unwrap(),
            device(&[])
        );
    }
}
