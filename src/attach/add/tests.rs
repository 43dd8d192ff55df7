use super::plan::{self, Facts, Plan, with_qos};
use crate::attach::error::{NotDone, Obstacle};
use crate::attach::fixture::*;
use crate::attach::select::Selected;
use crate::attach::{AttachError, AttachRequest, Selector};
use crate::kernel::netlink::nldev::{NameScope, NamespaceMode};
use crate::state::record::{Record, Role};
use crate::survey::locate::{DeviceLocation, Located};
use crate::types::device::Guid;
use crate::types::pod::PodName;
use crate::types::qos::QosRequest;

/// A request for `net1` of the container `c1`. An empty name asks for none.
fn asks(name_in_pod: &str, tos: Option<u8>, tc: Option<u8>) -> AttachRequest {
    AttachRequest {
        attachment: attachment("c1", "net1"),
        pod_name: PodName::default(),
        selector: Selector {
            ifname: Some("net1".into()),
            device_id: None,
            host_name: None,
            may_take_parent: false,
            may_evict: false,
        },
        name_in_pod: name_in_pod.parse().ok(),
        qos: QosRequest { tos, tc },
    }
}

fn plain() -> AttachRequest {
    asks("", None, None)
}

fn tuned() -> AttachRequest {
    asks("rail", Some(96), Some(8))
}

/// `mlx5_0` is on the host, with the type of service 106, beside these records.
fn on_host(records: Vec<Located>) -> Facts {
    let own = record();

    Facts {
        now: own.written,
        boot_id: "boot".into(),
        mode: NamespaceMode::Exclusive,
        host_netns: HOST_NETNS,
        pod_netns: POD_NETNS,
        pod_netns_path: "/run/netns/pod".into(),
        record_path: own.path,
        selected: Selected {
            parent: own.parent,
            device: device("mlx5_0"),
            is_in_pod: false,
        },
        name_scope: NameScope::Node,
        names_in_pod: Vec::new(),
        roce_ports: vec![1],
        forced_class: None,
        interfaces: Default::default(),
        records,
    }
}

/// The device is in the pod, as this record of an earlier attachment has it.
fn in_pod_through(earlier: Record) -> Facts {
    let mut facts = on_host(Vec::new());
    facts.selected.device = device(earlier.name_in_pod().as_str());
    facts.selected.is_in_pod = true;
    facts.records = vec![earlier.in_pod()];
    facts
}

fn changed(change: impl FnOnce(&mut Facts)) -> Facts {
    let mut facts = on_host(Vec::new());
    change(&mut facts);
    facts
}

/// The record of the pod's attachment `net0`.
fn sibling() -> Record {
    record_of("c1", "net0").with_host_tos(106)
}

/// The plan, with the QoS in its record as ADD adds it for a device whose type of service is 106.
fn decide(request: &AttachRequest, facts: &Facts) -> Result<Plan, NotDone> {
    let mut plan = plan::decide(request, facts)?;
    if plan.sets_qos {
        plan.record.settings = with_qos(plan.record.settings, &[port(Some(106))], request.qos)?;
    }
    Ok(plan)
}

/// What a plan does to the device.
fn actions(plan: &Plan) -> Vec<String> {
    let mut actions = Vec::from_iter(plan.rename.as_ref().map(|name| format!("rename to {name}")));
    if plan.sets_qos {
        actions.push("set QoS".into());
    }
    if plan.moves {
        actions.push("move".into());
    }
    actions
}

#[test]
fn a_first_attachment_goes_by_where_the_device_is() {
    let all = vec!["rename to rail", "set QoS", "move"];
    let no_move = vec!["rename to rail", "set QoS"];

    for (request, facts, role, expected) in [
        (
            plain(),
            on_host(vec![]),
            Role::Moved,
            vec!["set QoS", "move"],
        ),
        (
            asks("mlx5_0", None, None),
            on_host(vec![]),
            Role::Moved,
            vec!["set QoS", "move"],
        ),
        (tuned(), on_host(vec![]), Role::Moved, all),
        (
            tuned(),
            changed(|facts| facts.selected.is_in_pod = true),
            Role::Found,
            no_move.clone(),
        ),
        (
            tuned(),
            changed(|facts| facts.pod_netns = HOST_NETNS),
            Role::Found,
            no_move,
        ),
        (
            tuned(),
            changed(|facts| facts.mode = NamespaceMode::Shared),
            Role::Shared,
            vec![],
        ),
    ] {
        let plan = decide(&request, &facts).unwrap();

        assert_eq!(plan.record.role(), role);
        assert_eq!(actions(&plan), expected, "{role:?}");
        assert_eq!(plan.record.host_name().as_str(), "mlx5_0");
        assert_eq!(plan.siblings, []);
    }
}

#[test]
fn the_record_has_the_originals_and_what_was_asked_for() {
    let plan = decide(&tuned(), &on_host(vec![])).unwrap();
    let expected = record()
        .with_host_tos(106)
        .renamed("rail")
        .with_qos(Some(96), Some(8));

    assert_eq!(plan.record, expected.with_sequence(1));
}

#[test]
fn two_attachments_add_up_and_keep_the_originals() {
    let named_a = || sibling().renamed("a").with_qos(Some(1), None);

    for (first, second, expected) in [
        (sibling(), plain(), sibling()),
        (named_a(), plain(), named_a()),
        (
            named_a(),
            asks("b", None, Some(2)),
            named_a().with_qos(Some(1), Some(2)),
        ),
        (
            sibling().with_qos(Some(1), None),
            asks("b", Some(3), None),
            sibling().renamed("b").with_qos(Some(3), None),
        ),
    ] {
        let plan = decide(&second, &in_pod_through(first.clone())).unwrap();

        assert_eq!(plan.record.settings, expected.settings);
        assert_eq!((plan.record.role(), plan.moves), (Role::Moved, false));
        assert_eq!(plan.siblings, [first]);
    }
}

#[test]
fn a_repeated_add_writes_nothing_and_finishes_what_is_missing() {
    let own = record()
        .with_host_tos(106)
        .renamed("rail")
        .with_qos(Some(96), Some(8))
        .with_sequence(1);
    let mut facts = in_pod_through(own.clone());
    facts.selected.device.name = name("renamed-by-the-pod");

    let plan = decide(&tuned(), &facts).unwrap();
    assert_eq!(plan.record, own);
    assert_eq!(actions(&plan), ["rename to rail", "set QoS"]);
    assert_eq!(actions(&decide(&plain(), &facts).unwrap()), ["set QoS"]);
}

#[test]
fn a_go_record_is_taken_over_only_by_its_own_container() {
    for (earlier, role) in [
        (record().by_go(), Role::Moved),
        (sibling().by_go(), Role::Moved),
        (record_of("c2", "net1").by_go(), Role::Found),
    ] {
        let plan = decide(&tuned(), &in_pod_through(earlier)).unwrap();

        assert_eq!(plan.record.role(), role);
        assert_eq!(plan.record.settings.original.ports, [port(Some(106))]);
        assert_eq!(plan.record.settings.requested.qos, tuned().qos);
    }
}

#[test]
fn what_cannot_be_applied_is_a_warning() {
    let without_roce = changed(|facts| facts.roce_ports.clear());
    let plan = decide(&tuned(), &without_roce).unwrap();
    assert_eq!(plan.record.settings.requested.qos, QosRequest::default());

    for (facts, words) in [
        (without_roce, "no RoCE port"),
        (
            in_pod_through(sibling().renamed("first")),
            "keeps the name first",
        ),
        (
            changed(|facts| facts.selected.device.node_guid = Guid(0)),
            "all-zero node GUID",
        ),
        (
            changed(|facts| facts.selected.device.node_guid = Guid(u64::MAX)),
            "all-ones node GUID",
        ),
    ] {
        let warnings = decide(&tuned(), &facts).unwrap().warnings;
        assert!(
            warnings.len() == 1 && warnings[0].contains(words),
            "{warnings:?}"
        );
    }
}

#[test]
fn a_type_of_service_needs_the_connection_manager() {
    let add = |tos, tc| {
        with_qos(
            record().by_go().settings,
            &[port(None)],
            QosRequest { tos, tc },
        )
    };

    assert!(matches!(
        add(Some(1), None),
        Err(AttachError::NoConnectionManager(_))
    ));
    assert!(add(None, Some(1)).is_ok());
}

#[test]
fn only_another_devices_host_name_is_reserved() {
    let other = || record_of("c2", "net1").of_device(2, "mlx5_1");
    let back_to_its_own = in_pod_through(sibling());

    for (name, facts, is_refused) in [
        ("mlx5_1", on_host(vec![other().elsewhere()]), true),
        ("mlx5_1", on_host(vec![other().by_go().elsewhere()]), true),
        ("mlx5_0", back_to_its_own, false),
        // Only the kernel knows whether that pod's device still has this name.
        (
            "rail",
            on_host(vec![other().renamed("rail").elsewhere()]),
            false,
        ),
    ] {
        let plan = decide(&asks(name, None, None), &facts);
        assert_eq!(
            matches!(plan, Err(NotDone::Blocked(Obstacle::NameReserved(_)))),
            is_refused,
            "{name}"
        );
        assert_eq!(plan.is_ok(), !is_refused);
    }
}

#[test]
fn a_record_at_our_path_is_overwritten_only_if_nothing_needs_it() {
    let of_another_device = || record().of_device(2, "mlx5_1");
    let spelled_alike = Record {
        path: record().path,
        ..record_of("c2", "net1")
    };
    let shared = record()
        .with_role(Role::Shared)
        .at(DeviceLocation::Host(device("mlx5_0")));

    for (at_our_path, refusal) in [
        (spelled_alike.elsewhere(), Some("in use by container c2")),
        (
            of_another_device().in_pod(),
            Some("in use by container c1 for RDMA device mlx5_1"),
        ),
        (
            of_another_device().elsewhere(),
            Some("waits for RDMA device mlx5_1"),
        ),
        (shared, None),
    ] {
        match (decide(&plain(), &on_host(vec![at_our_path])), refusal) {
            (Err(NotDone::Failed(error)), Some(words)) => {
                assert!(error.to_string().contains(words), "{error}")
            }
            (Err(NotDone::Blocked(Obstacle::Elsewhere(device))), Some(words)) => {
                assert_eq!(format!("waits for {device}"), words)
            }
            (Ok(plan), None) => assert_eq!(plan.record.path, record().path),
            (plan, _) => panic!("expected {refusal:?}, and got {plan:?}"),
        }
    }
}

/// The kernel allows twins, and the pod has devices of these names.
fn beside(names_in_pod: &[&str]) -> Facts {
    changed(|facts| {
        facts.name_scope = NameScope::Namespace;
        facts.names_in_pod = names_in_pod.iter().map(|text| name(text)).collect();
    })
}

#[test]
fn a_twin_in_the_pod_fails_only_a_name_that_was_asked_for() {
    for (request, names_in_pod, expected) in [
        (plain(), &["rail"][..], Some("mlx5_0")),
        (plain(), &["mlx5_0"], Some("ibdev1")),
        (plain(), &["mlx5_0", "ibdev1"], Some("ibdev1_1")),
        (tuned(), &["mlx5_0"], Some("rail")),
        (tuned(), &["rail"], None),
        (asks("mlx5_0", None, None), &["mlx5_0"], None),
    ] {
        match (decide(&request, &beside(names_in_pod)), expected) {
            (Ok(plan), Some(expected)) => {
                assert_eq!(plan.record.name_in_pod().as_str(), expected);
                assert_eq!(plan.rename.is_some(), expected != "mlx5_0");
            }
            (Err(NotDone::Failed(AttachError::NameTakenInPod(_))), None) => {}
            (other, _) => panic!("beside {names_in_pod:?}: {other:?}"),
        }
    }
}

#[test]
fn a_plan_that_has_not_read_the_qos_records_none_to_restore() {
    let plan = plan::decide(&tuned(), &on_host(vec![])).unwrap();

    assert_eq!(plan.record.settings.original.ports, []);
    assert_eq!(plan.record.settings.requested.qos, QosRequest::default());
}

#[test]
fn a_repeated_add_replaces_a_private_name_but_not_the_pods_own() {
    for (current, expected) in [("rdma-cni-busy-1-2", Some(name("mlx5_0"))), ("mine", None)] {
        let mut facts = in_pod_through(record().with_host_tos(106));
        facts.selected.device.name = name(current);

        assert_eq!(decide(&plain(), &facts).unwrap().rename, expected);
    }
}

#[test]
fn where_devices_can_be_twins_one_in_use_is_touched_only_for_a_change() {
    for (request, current, expected) in [
        (tuned(), "rail", &[][..]),
        (plain(), "rail", &[]),
        (asks("", Some(32), None), "rail", &["set QoS"]),
        (tuned(), "rdma-cni-busy-1-2", &["rename to rail", "set QoS"]),
    ] {
        let mut facts = in_pod_through(sibling().renamed("rail").with_qos(Some(96), Some(8)));
        facts.name_scope = NameScope::Namespace;
        facts.selected.device.name = name(current);

        assert_eq!(actions(&decide(&request, &facts).unwrap()), expected);
    }
}

#[test]
fn a_device_that_an_earlier_plugin_moved_in_loses_a_dead_pods_name() {
    // The second container has the dead one's ID, and so overwrites its record.
    for (dead_container, name_after_del) in [("c0", "rail"), ("c1", "mlx5_0")] {
        let dead = record_of(dead_container, "net1")
            .renamed("rail")
            .with_sequence(4);
        let mut facts = on_host(vec![dead.elsewhere()]);
        facts.selected.device = device("rail");
        facts.selected.is_in_pod = true;

        let plan = decide(&plain(), &facts).unwrap();
        assert_eq!(plan.rename, Some(name("mlx5_0")));
        assert_eq!(plan.record.host_name().as_str(), name_after_del);
        assert_eq!(plan.record.sequence(), Some(5));
        assert_eq!(
            decide(&tuned(), &facts)
                .unwrap()
                .record
                .name_in_pod()
                .as_str(),
            "rail"
        );
    }
}
