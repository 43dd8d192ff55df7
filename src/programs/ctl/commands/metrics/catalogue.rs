//! Every metric. These names are public interface, and docs/metrics.md lists them.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Metric {
    /// A counter's ends in `_total`.
    pub name: &'static str,
    pub help: &'static str,
}

pub const LOADED: Metric = Metric {
    name: "rdma_subsystem_loaded",
    help: "Whether the kernel's RDMA subsystem is loaded.",
};

pub const MODE: Metric = Metric {
    name: "rdma_subsystem_mode",
    help: "Always 1; the label says whether the mode is exclusive or shared.",
};

pub const CALLS: Metric = Metric {
    name: "rdma_cni_calls_total",
    help: "The plugin's calls since the boot, by verb and CNI error code. Code 0 is success.",
};

pub const CALL_DURATION: Metric = Metric {
    name: "rdma_cni_call_duration_seconds",
    help: "How long the plugin's calls took.",
};

pub const FAILING_ADDS: Metric = Metric {
    name: "rdma_cni_failing_adds",
    help: "How many ADDs of a pod's attachment have failed in a row, lately.",
};

pub const STUCK_CALL: Metric = Metric {
    name: "rdma_cni_stuck_call_seconds",
    help: "How long a call of the plugin has made no progress on a device, from 10 seconds on.",
};

pub const NRI_CONNECTED: Metric = Metric {
    name: "rdma_nri_connected",
    help: "1 if the NRI plugin is connected to the runtime, on a node that runs it.",
};

pub const UNSERVED: Metric = Metric {
    name: "rdma_nri_unserved_containers",
    help: "1 for each container that runs without its pod's RDMA.",
};

pub const STALE_RECORDS: Metric = Metric {
    name: "rdma_stale_records",
    help: "Records of the plugin that no pod needs any longer.",
};

pub const READ_ERRORS: Metric = Metric {
    name: "rdma_read_errors",
    help: "Reads that failed during this scrape.",
};

pub const INFO: Metric = Metric {
    name: "rdma_device_info",
    help: "Always 1; the labels describe the device.",
};

pub const HEALTHY: Metric = Metric {
    name: "rdma_device_healthy",
    help: "Whether the device has a node GUID, and a port that is active or is down by design.",
};

pub const STRANDED: Metric = Metric {
    name: "rdma_device_stranded",
    help: "Whether the device is in a namespace whose pod is gone.",
};

pub const MISSING: Metric = Metric {
    name: "rdma_device_missing",
    help: "Always 1; the device was removed or re-created while its pod runs.",
};

pub const AWAITED: Metric = Metric {
    name: "rdma_device_awaited",
    help: "Always 1; the pod has claimed the device, which no network has moved into it.",
};

pub const FREE_VF: Metric = Metric {
    name: "rdma_device_free_vf",
    help: "Whether the device is a virtual or scalable function that no pod has.",
};

pub const SHARERS: Metric = Metric {
    name: "rdma_device_sharers",
    help: "Attachments that share the device on a node in shared mode.",
};

pub const RESOURCES: Metric = Metric {
    name: "rdma_device_resources",
    help: "Resources that are open on the device, by kind.",
};

pub const POD_RESOURCES: Metric = Metric {
    name: "rdma_pod_resources",
    help: "Resources that one pod has open on the device, by kind.",
};

pub const DEVICE_HW: Metric = Metric {
    name: "rdma_device_hw_events_total",
    help: "The driver's counters for the whole device, raw.",
};

pub const STATE: Metric = Metric {
    name: "rdma_port_state",
    help: "The port's state: 1 down, 2 init, 3 armed, 4 active, 5 active and recovering.",
};

pub const RATE: Metric = Metric {
    name: "rdma_port_rate_bytes_per_second",
    help: "The link's data rate.",
};

pub const MTU: Metric = Metric {
    name: "rdma_port_mtu_bytes",
    help: "A RoCE port's own MTU, which follows from its interface's.",
};

pub const INTERFACE_MTU: Metric = Metric {
    name: "rdma_port_interface_mtu_bytes",
    help: "The MTU of the port's network interface.",
};

pub const TOS: Metric = Metric {
    name: "rdma_port_type_of_service",
    help: "The RoCE type of service that RDMA CM connections get by default.",
};

pub const TRAFFIC_CLASS: Metric = Metric {
    name: "rdma_port_traffic_class",
    help: "The traffic class that NVIDIA's own driver forces on the port's traffic.",
};

pub const RX_BYTES: Metric = Metric {
    name: "rdma_port_receive_bytes_total",
    help: "Bytes received.",
};

pub const TX_BYTES: Metric = Metric {
    name: "rdma_port_transmit_bytes_total",
    help: "Bytes sent.",
};

pub const RX_PACKETS: Metric = Metric {
    name: "rdma_port_receive_packets_total",
    help: "Packets received.",
};

pub const TX_PACKETS: Metric = Metric {
    name: "rdma_port_transmit_packets_total",
    help: "Packets sent.",
};

pub const RETRANSMITS: Metric = Metric {
    name: "rdma_port_retransmits_total",
    help: "Packets sent again, or on some drivers the events that caused that.",
};

pub const DROPS: Metric = Metric {
    name: "rdma_port_drops_total",
    help: "Packets that the port discarded, or had no receive buffer for.",
};

pub const PORT_EVENTS: Metric = Metric {
    name: "rdma_port_events_total",
    help: "The port's other standard counters.",
};

pub const SATURATED: Metric = Metric {
    name: "rdma_port_counter_saturated",
    help: "1 for each standard counter that has stopped at its maximum.",
};

pub const PORT_HW: Metric = Metric {
    name: "rdma_port_hw_events_total",
    help: "The driver's counters for the port, raw.",
};
