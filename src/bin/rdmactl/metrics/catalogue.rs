//! Every metric. These names are public interface, and docs/metrics.md lists them.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Metric {
    /// A counter's ends in `_total`.
    pub name: &'static str,
    pub help: &'static str,
}

macro_rules! metrics {
    ($($constant:ident $name:literal $help:literal)*) => {$(
        pub const $constant: Metric = Metric { name: $name, help: $help };
    )*};
}

metrics! {
    LOADED "rdma_subsystem_loaded" "Whether the kernel's RDMA subsystem is loaded."
    STALE_RECORDS "rdma_stale_records" "Records of the plugin that no pod needs any longer."
    READ_ERRORS "rdma_read_errors" "Reads that failed during this scrape."
    INFO "rdma_device_info" "Always 1; the labels describe the device."
    STRANDED "rdma_device_stranded" "Whether the device is in a namespace whose pod is gone."
    SHARERS "rdma_device_sharers" "Attachments that share the device on a node in shared mode."
    RESOURCES "rdma_device_resources" "Resources that are open on the device, by kind."
    DEVICE_HW "rdma_device_hw_events_total" "The driver's counters for the whole device, raw."
    STATE "rdma_port_state" "The port's state: 1 down, 2 init, 3 armed, 4 active, 5 active and recovering."
    RATE "rdma_port_rate_bytes_per_second" "The link's data rate."
    TOS "rdma_port_type_of_service" "The RoCE type of service that RDMA CM connections get by default."
    RX_BYTES "rdma_port_receive_bytes_total" "Bytes received."
    TX_BYTES "rdma_port_transmit_bytes_total" "Bytes sent."
    RX_PACKETS "rdma_port_receive_packets_total" "Packets received."
    TX_PACKETS "rdma_port_transmit_packets_total" "Packets sent."
    PORT_EVENTS "rdma_port_events_total" "The port's other standard counters."
    PORT_HW "rdma_port_hw_events_total" "The driver's counters for the port, raw."
}
