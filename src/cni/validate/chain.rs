//! Warns about chains whose plugins work against each other.

use super::{Multus, Plugin, Problem};
use crate::cni::config::OnSharedMode;

/// The plugins whose interface is only stacked on one of the host's.
const STACKING: [&str; 4] = ["macvlan", "ipvlan", "vlan", "macvtap"];

/// Our entry, and the plugins on either side of it.
struct Chain<'a> {
    before: &'a [Plugin<'a>],
    ours: &'a Plugin<'a>,
    after: &'a [Plugin<'a>],
}

pub(super) fn check(plugins: &[Plugin<'_>], multus: &Multus) -> Vec<Problem> {
    let Some(position) = plugins.iter().position(Plugin::is_ours) else {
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
        chain.ipoib_comes_earlier(),
        chain.ib_sriov_moves_later(),
        chain.takes_a_parent_unasked(),
        chain.has_no_way_to_a_device(multus),
        chain.has_us_twice(),
    ];
    warnings.iter().flatten().map(Problem::warning).collect()
}

impl Plugin<'_> {
    fn has(&self, key: &str) -> bool {
        matches!(self.netconf.0.raw(key), Ok(Some(_)))
    }

    /// Whether this is an ib-sriov that moves the RDMA device itself.
    fn isolates_rdma(&self) -> bool {
        self.kind == "ib-sriov" && self.netconf.0.flag("rdmaIsolation") == Ok(true)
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
        ["deviceID", "pciBusID", "rdmaDevice"]
            .iter()
            .any(|key| self.ours.has(key))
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

    fn ipoib_comes_earlier(&self) -> Option<String> {
        let mut earlier = self.before.iter();
        let Plugin { kind, .. } = earlier.find(|plugin| plugin.gives_an_ipoib_interface())?;

        Some(format!(
            "{kind} gives the pod an IPoIB interface before rdma runs. Moving the device would \
             destroy that interface, so in exclusive mode ADD fails with code 106. Put rdma first, \
             with deviceID or rdmaDevice. metaPlugins cannot do that, so write a \
             NetworkAttachmentDefinition. Before Linux 7.2, ib-sriov's rdmaIsolation works too"
        ))
    }

    fn ib_sriov_moves_later(&self) -> Option<String> {
        self.after.iter().find(|plugin| plugin.isolates_rdma())?;
        Some(
            "ib-sriov comes after rdma and has rdmaIsolation, so it looks on the host for a device \
             that has left. Remove rdmaIsolation, or put rdma after ib-sriov"
                .into(),
        )
    }

    fn takes_a_parent_unasked(&self) -> Option<String> {
        let is_stacking = |plugin: &&Plugin<'_>| STACKING.contains(&plugin.kind.as_str());
        let Plugin { kind, .. } = self.before.iter().find(is_stacking)?;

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

    fn has_no_way_to_a_device(&self, multus: &Multus) -> Option<String> {
        let capabilities = self.ours.netconf.0.object("capabilities").ok()?;
        let is_told = multus.gives_device_id || capabilities.flag("deviceID") == Ok(true);
        if !self.before.is_empty() || self.names_a_device() || is_told {
            return None;
        }
        Some(
            "rdma comes first, when the pod has no interface yet, and names no device, so ADD \
             fails with code 103. Put it after the plugin that gives the pod its interface, or set \
             deviceID or rdmaDevice"
                .into(),
        )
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
