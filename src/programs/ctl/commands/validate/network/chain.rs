//! Warns about chains whose plugins work against each other.

use super::plugin::{ChainEntry, NetworkOrigin};
use super::report::Problem;
use crate::programs::plugin::config::OnSharedMode;

/// The plugins whose interface is only stacked on one of the host's.
const STACKING: [&str; 4] = ["macvlan", "ipvlan", "vlan", "macvtap"];

/// Where ib-sriov's `rdmaIsolation` works. It looks on the host for the IPoIB interface that a move
/// makes, and later drivers make that in the pod.
const WHERE_ISOLATION_WORKS: &str =
    "with the kernel's own driver before Linux 6.16.1, or with NVIDIA's before DOCA 3.2";

/// Our entry, and the plugins on either side of it.
struct Chain<'a> {
    before: &'a [ChainEntry<'a>],
    ours: &'a ChainEntry<'a>,
    after: &'a [ChainEntry<'a>],
}

pub(super) fn check(plugins: &[ChainEntry<'_>], origin: NetworkOrigin) -> Vec<Problem> {
    let Some(position) = plugins.iter().position(ChainEntry::is_ours) else {
        return Vec::new();
    };
    let (before, [ours, after @ ..]) = plugins.split_at(position) else {
        return Vec::new();
    };
    let chain = Chain {
        before,
        ours,
        after,
    };

    let warnings = [
        chain.sbr_comes_later(),
        chain.infiniband_warning(),
        chain.takes_a_parent_unasked(),
        chain.has_no_way_to_a_device(origin),
        chain.has_us_twice(),
        chain.names_two_functions(),
    ];
    warnings.iter().flatten().map(Problem::warning).collect()
}

impl ChainEntry<'_> {
    /// Whether this is an ib-sriov that moves the RDMA device itself.
    fn isolates_rdma(&self) -> bool {
        self.kind == "ib-sriov" && self.netconf.0.flag("rdmaIsolation") == Ok(true)
    }

    /// Whether this is an ib-sriov that can be given a GUID, which it applies by a rebind.
    fn sets_a_guid(&self) -> bool {
        let keys = &self.netconf.0;
        let capabilities = keys.object("capabilities").unwrap_or_default();
        let arguments = self.netconf.pod_arguments().unwrap_or_default();

        let has_guid = keys.flag("ibKubernetesEnabled") == Ok(true)
            || capabilities.flag("infinibandGUID") == Ok(true)
            || matches!(arguments.raw("guid"), Ok(Some(_)));
        self.kind == "ib-sriov" && has_guid
    }

    fn gives_an_ipoib_interface(&self) -> bool {
        match self.kind.as_str() {
            "ipoib" => true,
            "ib-sriov" => !self.isolates_rdma(),
            // The kernel's names and udev's both start so.
            "host-device" => {
                let device = self.netconf.0.text("device").unwrap_or_default();
                device.is_some_and(|name| name.starts_with("ib"))
            }
            _ => false,
        }
    }
}

impl Chain<'_> {
    fn names_a_device(&self) -> bool {
        let takes_claimed = self.ours.netconf.takes_claimed_devices() == Ok(true);
        self.ours.has_bus_id() || self.ours.has("rdmaDevice") || takes_claimed
    }

    fn sbr_comes_later(&self) -> Option<String> {
        self.after.iter().find(|plugin| plugin.kind == "sbr")?;
        Some(
            "rdma comes before sbr. DEL runs in reverse order, and sbr's fails once the pod's \
             namespace is gone, so the device would not get its name and QoS back. Put rdma after \
             sbr"
            .into(),
        )
    }

    /// Only one, since the advice for a GUID overrules the other two.
    fn infiniband_warning(&self) -> Option<String> {
        // No device moves in shared mode, and such a chain is a way to keep ib-kubernetes.
        if self.ours.netconf.on_shared_mode() == Ok(OnSharedMode::Pass) {
            return None;
        }
        self.guid_is_set()
            .or_else(|| self.ipoib_comes_earlier())
            .or_else(|| self.ib_sriov_moves_later())
    }

    fn guid_is_set(&self) -> Option<String> {
        let leaves_the_move_to_us =
            |plugin: &ChainEntry<'_>| plugin.sets_a_guid() && !plugin.isolates_rdma();

        let harm = if self.before.iter().any(leaves_the_move_to_us) {
            "ib-sriov gives the pod an IPoIB interface before rdma runs, so in exclusive mode ADD \
             fails with code 106. Nor can rdma come first, because ib-sriov rebinds the VF to set \
             its GUID"
        } else if self.after.iter().any(ChainEntry::sets_a_guid) {
            "ib-sriov comes after rdma and rebinds the VF to set its GUID, which replaces the \
             pod's device with a new one on the host"
        } else {
            return None;
        };

        Some(format!(
            "{harm}. In a NetworkAttachmentDefinition, turn rdmaIsolation on and have rdma after \
             ib-sriov. That works only {WHERE_ISOLATION_WORKS}. On any node, you can instead set \
             the VFs' GUIDs and their partitions beforehand, remove ibKubernetesEnabled, \
             infinibandGUID, guid and rdmaIsolation, and then put rdma first"
        ))
    }

    fn ipoib_comes_earlier(&self) -> Option<String> {
        let mut earlier = self.before.iter();
        let ChainEntry { kind, .. } = earlier.find(|plugin| plugin.gives_an_ipoib_interface())?;

        Some(format!(
            "{kind} gives the pod an IPoIB interface before rdma runs. Moving the device would \
             destroy that interface, so in exclusive mode ADD fails with code 106. Put rdma first, \
             with pciBusID unless multus gives it a deviceID. metaPlugins cannot do that, so write \
             a NetworkAttachmentDefinition"
        ))
    }

    fn ib_sriov_moves_later(&self) -> Option<String> {
        self.after.iter().find(|plugin| plugin.isolates_rdma())?;
        Some(
            "ib-sriov comes after rdma and has rdmaIsolation, so it looks on the host for a device \
             that has left. Remove rdmaIsolation"
                .into(),
        )
    }

    fn takes_a_parent_unasked(&self) -> Option<String> {
        let is_stacking = |plugin: &&ChainEntry<'_>| STACKING.contains(&plugin.kind.as_str());
        let ChainEntry { kind, .. } = self.before.iter().find(is_stacking)?;

        let netconf = &self.ours.netconf;
        let has_chosen = netconf.may_take_parent() == Ok(true)
            || netconf.on_shared_mode() == Ok(OnSharedMode::Pass)
            || self.names_a_device();
        if has_chosen {
            return None;
        }
        Some(format!(
            "a {kind} interface has no RDMA device of its own, so ADD fails with code 105, or in \
             shared mode with code 101. Set \"onSharedMode\": \"pass\" to share its parent's device \
             in shared mode, or \"moveParentDevice\": true to give that device to one pod"
        ))
    }

    fn has_no_way_to_a_device(&self, origin: NetworkOrigin) -> Option<String> {
        let may_be_told = matches!(origin, NetworkOrigin::WithResource | NetworkOrigin::Unknown);
        if !self.before.is_empty() || self.names_a_device() || may_be_told {
            return None;
        }
        Some(
            "rdma comes first, when the pod has no interface yet, and names no device, so ADD \
             fails with code 103, or with code 7 if only the pod's annotation names one. Put it \
             after the plugin that gives the pod its interface, or set pciBusID"
                .into(),
        )
    }

    fn names_two_functions(&self) -> Option<String> {
        let mut others = self.before.iter().chain(self.after);
        let host_device = others.find(|plugin| plugin.kind == "host-device")?;
        let ours = self
            .ours
            .bus_id("deviceID")
            .or(self.ours.bus_id("pciBusID"))?;
        let theirs = host_device.bus_id("pciBusID")?;

        (ours != theirs).then(|| {
            format!(
                "rdma and host-device name different functions, {ours} and {theirs}, so the pod's \
                 RDMA device would not be that of its interface. Give both the same address"
            )
        })
    }

    fn has_us_twice(&self) -> Option<String> {
        self.after.iter().find(|plugin| plugin.is_ours())?;
        Some(
            "rdma is in the list more than once, but an attachment has only one device. Give each \
             device a network of its own"
                .into(),
        )
    }
}
