//! Makes a reservation from a ResourceClaim. This does no I/O.
//!
//! Only the scheduler's part of the claim counts. The rest is written by a pod's author.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, Pod};
use k8s_openapi::api::resource::v1::{
    DeviceAllocationResult, DeviceRequestAllocationResult, ResourceClaim,
};
use kube::ResourceExt;
use rdma_cni::{BusId, PodUse, Reservation, ReservedPod};

use crate::error::{Error, Result};
use crate::slices::DRIVER;

/// The claim's pods, with no device yet.
pub fn pods_of(claim: &ResourceClaim) -> Reservation {
    let namespace = claim.namespace().unwrap_or_default();
    let mut reservation = Reservation::default();
    reservation.key = claim.uid().unwrap_or_default();
    reservation.name = format!("{namespace}/{}", claim.name_any());

    let users = claim
        .status
        .iter()
        .flat_map(|status| status.reserved_for.iter().flatten());
    for user in users.filter(|user| user.resource == "pods") {
        let pod = ReservedPod {
            namespace: namespace.clone(),
            name: user.name.clone(),
        };
        reservation.pods.insert(user.uid.clone(), pod);
    }
    reservation
}

/// Our devices on this node that the scheduler has given it. `bus_of` looks up a device's name.
pub fn devices_of(
    claim: &ResourceClaim,
    node_name: &str,
    bus_of: impl Fn(&str) -> Option<BusId>,
) -> Result<BTreeMap<String, BusId>> {
    let mut devices = BTreeMap::new();
    for result in our_results(claim).filter(|result| result.pool == node_name) {
        let name = &result.device;
        let Some(bus) = bus_of(name) else {
            return Err(Error::Claim(format!(
                "has the device {name}, which this node lacks or no longer publishes"
            )));
        };
        devices.insert(name.clone(), bus);
    }
    Ok(devices)
}

/// Which of our devices each of a pod's containers has asked for, as kubelet would find it.
pub fn use_by(pod: &Pod, claim: &ResourceClaim) -> PodUse {
    let mut pod_use = PodUse::default();
    pod_use.is_on_host_network = is_on_host_network(pod);

    for (container, request) in requests_of(pod, &claim.name_any()) {
        // The result of a request with alternatives is named REQUEST/ALTERNATIVE.
        let is_meant = |result: &&DeviceRequestAllocationResult| {
            request.is_none() || result.request.split('/').next() == request
        };
        let devices = our_results(claim)
            .filter(is_meant)
            .map(|result| result.device.clone());
        pod_use
            .containers
            .entry(container.into())
            .or_default()
            .extend(devices);
    }
    pod_use
}

/// Every container of a pod gets every device.
pub fn use_of_all(pod: &Pod, devices: &BTreeMap<String, BusId>) -> PodUse {
    let mut pod_use = PodUse::default();
    pod_use.is_on_host_network = is_on_host_network(pod);
    for container in containers_of(pod) {
        let names = devices.keys().cloned().collect();
        pod_use.containers.insert(container.name.clone(), names);
    }
    pod_use
}

fn is_on_host_network(pod: &Pod) -> bool {
    pod.spec.as_ref().and_then(|spec| spec.host_network) == Some(true)
}

fn containers_of(pod: &Pod) -> impl Iterator<Item = &Container> {
    let specs = pod.spec.iter();
    specs.flat_map(|spec| {
        spec.init_containers
            .iter()
            .flatten()
            .chain(&spec.containers)
    })
}

/// Each container that names the claim, with the one request that it names, if it does.
fn requests_of<'a>(pod: &'a Pod, claim: &str) -> Vec<(&'a str, Option<&'a str>)> {
    let (Some(spec), Some(status)) = (&pod.spec, &pod.status) else {
        return Vec::new();
    };

    // A pod knows a claim by a name of its own. The status has the claims that were made from templates.
    let named = spec
        .resource_claims
        .iter()
        .flatten()
        .map(|entry| (&entry.name, &entry.resource_claim_name));
    let made = status
        .resource_claim_statuses
        .iter()
        .flatten()
        .map(|entry| (&entry.name, &entry.resource_claim_name));
    let mut own_names = Vec::new();
    for (own_name, name) in named.chain(made) {
        own_names.extend((name.as_deref() == Some(claim)).then_some(own_name));
    }

    let mut requests = Vec::new();
    for container in containers_of(pod) {
        let resources = container.resources.iter();
        for wanted in resources.flat_map(|resources| resources.claims.iter().flatten()) {
            if own_names.contains(&&wanted.name) {
                let request = wanted
                    .request
                    .as_deref()
                    .filter(|request| !request.is_empty());
                requests.push((container.name.as_str(), request));
            }
        }
    }

    // The scheduler makes a claim for what containers ask for in `resources.limits`.
    if let Some(extended) = &status.extended_resource_claim_status
        && extended.resource_claim_name == claim
    {
        for mapping in &extended.request_mappings {
            requests.push((&mapping.container_name, Some(&mapping.request_name)));
        }
    }
    requests
}

/// Fails if the claim's pods would not get what it asks for.
pub fn ensure_can_be_served(claim: &ResourceClaim, reservation: &Reservation) -> Result<()> {
    let refuse = |fault: &str| Err(Error::Claim(fault.into()));
    if reservation.devices.is_empty() {
        return refuse("has no RDMA device on this node");
    }
    if reservation.pods.is_empty() {
        return refuse("is reserved for no pod. This driver does not serve a group's claim");
    }

    let configurations = allocation_of(claim).and_then(|devices| devices.config.as_ref());
    let mut parameters = configurations
        .into_iter()
        .flatten()
        .filter_map(|config| config.opaque.as_ref());
    if parameters.any(|parameters| parameters.driver == DRIVER) {
        return refuse(
            "has parameters, and this driver takes none. A network sets a device's name and QoS",
        );
    }

    if our_results(claim).any(|result| result.admin_access == Some(true)) {
        return refuse("asks for adminAccess, which this driver does not give");
    }
    Ok(())
}

/// The scheduler takes two shares of a device for two devices. Different containers may have one each.
pub fn ensure_no_container_has_a_device_twice(
    new: &Reservation,
    others: &[Reservation],
) -> Result<()> {
    for uid in new.pods.keys() {
        let mut seen = BTreeMap::new();
        let of_pod = others.iter().filter(|other| other.pods.contains_key(uid));

        for reservation in of_pod.chain([new]) {
            for (container, bus) in uses_of(reservation, uid) {
                if let Some(first) = seen.insert((container, bus), &reservation.name)
                    && reservation.key == new.key
                {
                    return Err(Error::Claim(format!(
                        "would give container {container} two shares of the device on {bus}, one through \
                         {first}. To get different devices, have a request for each rail, which selects it"
                    )));
                }
            }
        }
    }
    Ok(())
}

/// Each container of a pod, with each device that it gets.
fn uses_of<'a>(reservation: &'a Reservation, uid: &str) -> Vec<(&'a String, &'a BusId)> {
    let mut uses = Vec::new();
    for (container, names) in reservation
        .uses
        .get(uid)
        .iter()
        .flat_map(|pod| &pod.containers)
    {
        let buses = names
            .iter()
            .filter_map(|name| reservation.devices.get(name));
        uses.extend(buses.map(|bus| (container, bus)));
    }
    uses
}

fn allocation_of(claim: &ResourceClaim) -> Option<&DeviceAllocationResult> {
    claim.status.as_ref()?.allocation.as_ref()?.devices.as_ref()
}

fn our_results(claim: &ResourceClaim) -> impl Iterator<Item = &DeviceRequestAllocationResult> {
    let results = allocation_of(claim).and_then(|devices| devices.results.as_ref());
    results
        .into_iter()
        .flatten()
        .filter(|result| result.driver == DRIVER)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn result(device: &str) -> Value {
        json!({"request": "rdma", "driver": DRIVER, "pool": "node-1", "device": device})
    }

    fn claim_with(devices: Value) -> ResourceClaim {
        let claim = json!({
            "metadata": {"namespace": "team", "name": "rails", "uid": "claim-uid"},
            "spec": {},
            "status": {
                "allocation": {"devices": devices},
                "reservedFor": [
                    {"resource": "pods", "name": "a", "uid": "pod-uid"},
                    {"resource": "podgroups", "name": "group", "uid": "group-uid"},
                ],
            },
        });
        serde_json::from_value(claim).unwrap()
    }

    /// What prepare does, on a node that has every device whose name starts with `pci`.
    fn reserve(claim: &ResourceClaim) -> Result<Reservation> {
        let bus_of = |name: &str| {
            name.starts_with("pci")
                .then(|| "0000:3b:00.0".parse().unwrap())
        };
        let mut reservation = pods_of(claim);
        reservation.devices = devices_of(claim, "node-1", bus_of)?;
        ensure_can_be_served(claim, &reservation)?;
        Ok(reservation)
    }

    #[test]
    fn a_reservation_has_the_claims_pods_and_our_devices_on_this_node() {
        let (mut elsewhere, mut gpu) = (result("pci-b"), result("gpu-0"));
        elsewhere["pool"] = "node-2".into();
        gpu["driver"] = "gpu.example.com".into();
        let claim = claim_with(json!({
            "results": [result("pci-a"), elsewhere, gpu],
            "config": [{"source": "FromClaim", "opaque": {"driver": "gpu.example.com", "parameters": {}}}],
        }));

        let reservation = reserve(&claim).unwrap();
        assert_eq!(reservation.key, "claim-uid");
        assert_eq!(reservation.name, "team/rails");
        assert_eq!(Vec::from_iter(reservation.pods.keys()), ["pod-uid"]);
        assert_eq!(Vec::from_iter(reservation.devices.keys()), ["pci-a"]);
    }

    #[test]
    fn a_claim_that_would_not_get_what_it_asks_for_is_refused() {
        let mut admin = result("pci-a");
        admin["adminAccess"] = true.into();
        let config =
            json!([{"source": "FromClaim", "opaque": {"driver": DRIVER, "parameters": {}}}]);

        for (devices, reason) in [
            (json!({"results": []}), "has no RDMA device on this node"),
            (
                json!({"results": [result("aux-a")]}),
                "which this node lacks",
            ),
            (json!({"results": [admin]}), "asks for adminAccess"),
            (
                json!({"results": [result("pci-a")], "config": config}),
                "has parameters",
            ),
        ] {
            let error = reserve(&claim_with(devices)).unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
    }

    #[test]
    fn a_container_has_the_devices_of_the_requests_that_it_names_in_any_way() {
        let [mut first, mut second] = [result("pci-a"), result("pci-b")];
        first["request"] = "rail0/fast".into();
        second["request"] = "rail1".into();
        let claim = claim_with(json!({"results": [first, second]}));
        let container = |name, claims| json!({"name": name, "resources": {"claims": claims}});
        let pod = json!({
            "spec": {
                "resourceClaims": [
                    {"name": "named", "resourceClaimName": "rails"},
                    {"name": "other", "resourceClaimName": "gpus"},
                    {"name": "made", "resourceClaimTemplateName": "template"},
                ],
                "initContainers": [container("init", json!([{"name": "made", "request": "rail0"}]))],
                "containers": [
                    container("trainer", json!([{"name": "named"}])),
                    container("sidecar", json!([{"name": "other"}])),
                ],
            },
            "status": {
                "resourceClaimStatuses": [{"name": "made", "resourceClaimName": "rails"}],
                "extendedResourceClaimStatus": {
                    "resourceClaimName": "rails",
                    "requestMappings": [{"containerName": "limited", "requestName": "rail1", "resourceName": "a/b"}],
                },
            },
        });

        let pod_use = use_by(&serde_json::from_value(pod).unwrap(), &claim);
        assert_eq!(
            json!(pod_use.containers),
            json!({"init": ["pci-a"], "trainer": ["pci-a", "pci-b"], "limited": ["pci-b"]})
        );
    }

    #[test]
    fn a_claim_of_a_group_alone_is_refused() {
        let mut claim = claim_with(json!({"results": [result("pci-a")]}));
        let status = claim.status.as_mut().unwrap();
        status.reserved_for.as_mut().unwrap().remove(0);

        let error = reserve(&claim).unwrap_err().to_string();
        assert!(error.contains("is reserved for no pod"), "{error}");
    }
}
