//! Which of each driver's counters hold a port's traffic, retransmits, drops, errors and
//! congestion notifications.
//!
//! The names are from the drivers in Linux 5.10 to 7.3. ionic gets its names from its firmware, and
//! Alibaba's own driver is not in Linux, so theirs are the ones that monitoring tools read.

use super::PortCounters;

/// Counters whose sum is one quantity. They count on a port that has the first of them.
type Sum = &'static [&'static str];

/// The ways in which drivers count one quantity. The first that a port has is taken, since some
/// drivers count the same packets twice.
type Quantity = &'static [Sum];

/// Words have 4 bytes. A port that counts them is not asked for its bytes.
const RECEIVED_WORDS: Quantity = &[
    &["RxWords"],       // hfi1, whose standard counter has flits
    &["port_rcv_data"], // InfiniBand's standard
];

const TRANSMITTED_WORDS: Quantity = &[&["TxWords"], &["port_xmit_data"]];

const RECEIVED_BYTES: Quantity = &[
    &["rx_bytes"],                                   // bnxt_re, efa, mana
    &["rx_bytes_cnt"],                               // erdma
    &["hw_rx_bytes_cnt"],                            // Alibaba's own erdma
    &["rx_rdma_ucast_bytes", "rx_rdma_mcast_bytes"], // ionic
    &["ip4InOctets", "ip6InOctets"],                 // irdma
    &["rcvd_bytes"],                                 // rxe
];

const TRANSMITTED_BYTES: Quantity = &[
    &["tx_bytes"],
    &["tx_bytes_cnt"],
    &["hw_tx_bytes_cnt"],
    &["tx_rdma_ucast_bytes", "tx_rdma_mcast_bytes"],
    &["ip4OutOctets", "ip6OutOctets"],
    &["sent_bytes"],
];

const RECEIVED_PACKETS: Quantity = &[
    &["port_rcv_packets"],                         // InfiniBand's standard
    &["rx_pkts"],                                  // bnxt_re, efa
    &["rx_packets_cnt"],                           // erdma
    &["hw_rx_packets_cnt"],                        // Alibaba's own erdma
    &["rx_pkt"],                                   // hns
    &["rx_rdma_ucast_pkts", "rx_rdma_mcast_pkts"], // ionic
    &["ip4InPkts", "ip6InPkts"],                   // irdma
    &["rx_packets"],                               // mana
    &["rcvd_pkts"],                                // rxe
];

const TRANSMITTED_PACKETS: Quantity = &[
    &["port_xmit_packets"],
    &["tx_pkts"],
    &["tx_packets_cnt"],
    &["hw_tx_packets_cnt"],
    &["tx_pkt"],
    &["tx_rdma_ucast_pkts", "tx_rdma_mcast_pkts"],
    &["ip4OutPkts", "ip6OutPkts"],
    &["tx_packets"],
    &["sent_pkts"],
];

/// A driver that does not count the packets that it sends again counts the events that make it do
/// so: time-outs, and NAKs for a lost packet or a receiver that is not ready.
#[rustfmt::skip]
const RETRANSMITS: Quantity = &[
    // mlx5 with adaptive retransmission
    &["roce_adp_retrans", "local_ack_timeout_err", "packet_seq_err", "implied_nak_seq_err", "rnr_nak_retry_err"],
    // mlx5 without it, and bnxt_re after Linux 6.12
    &["local_ack_timeout_err", "packet_seq_err", "implied_nak_seq_err", "rnr_nak_retry_err"],
    // bnxt_re up to Linux 6.12
    &["to_retransmits", "seq_err_naks_rcvd", "missing_resp", "rnr_naks_rcvd"],
    // mana
    &["requester_timeout", "requester_oos_nak", "requester_implicit_nak", "requester_rnr_nak"],
    &["sq_num_oos", "sq_num_to", "sq_num_rnr"], // mlx4
    &["completer_retry_err", "rcvd_rnr_err"],   // rxe
    &["retrans_pkts"],                          // efa
    &["RcResend"],                              // hfi1
    &["tx_rdma_retx_pkts"],                     // ionic
    &["tcpRetransSegs"],                        // irdma up to Linux 6.12
    &["RetransSegs"],                           // irdma after it
];

#[rustfmt::skip]
const DROPS: Quantity = &[
    // bnxt_re, which renamed the third, and whose standard counters repeat the first two
    &["rx_roce_discards", "tx_roce_discards", "rx_out_of_buffer", "out_of_buffer"],
    // erdma
    &["rx_disable_drop_cnt", "rx_bps_limit_drop_cnt", "rx_pps_limit_drop_cnt",
      "tx_disable_drop_cnt", "tx_bps_limit_drop_cnt", "tx_pps_limit_drop_cnt"],
    // Alibaba's own erdma
    &["hw_rx_disable_drop_cnt", "hw_rx_bps_limit_drop_cnt", "hw_rx_pps_limit_drop_cnt",
      "hw_bps_limit_drop_cnt", "hw_pps_limit_drop_cnt"],
    &["rx_drops"],                                      // efa
    &["PktDrop", "port_xmit_discards"],                 // hfi1
    &["resp_rx_outof_buf", "rx_rdma_mtu_discard_pkts"], // ionic
    &["ip4InDiscards", "ip6InDiscards"],                // irdma
    &["responder_rnr_nak"],                             // mana
    &["rq_num_rnr", "port_xmit_discards"],              // mlx4
    &["out_of_buffer", "port_xmit_discards"],           // mlx5
    &["send_err", "send_rnr_err"],                      // rxe
    &["port_xmit_discards"],                            // InfiniBand's standard
];

#[rustfmt::skip]
const ERRORS: Quantity = &[
    &["rx_roce_errors", "tx_roce_errors"], // bnxt_re
    &["rx_err_pkt", "tx_err_pkt"],         // hns
    // InfiniBand's standard, and mlx5's failed work requests
    &["port_rcv_errors", "symbol_error", "link_error_recovery", "link_downed", "req_cqe_error", "resp_cqe_error"],
];

const CONGESTION_NOTIFICATIONS: Quantity = &[
    &["rp_cnp_handled"],   // mlx5
    &["rx_cnp_pkts"],      // bnxt_re
    &["rx_cnp_pkt"],       // hns
    &["rx_rdma_cnp_pkts"], // ionic
    &["cnpHandled"],       // irdma
];

/// These go by each driver's own counters where it lacks the standard ones. Each is `None` if the
/// driver does not count it. The retransmits, drops and errors start again from 0 at 2³².
impl PortCounters {
    /// The bytes received.
    pub fn received_bytes(&self) -> Option<u64> {
        self.bytes(RECEIVED_WORDS, RECEIVED_BYTES)
    }

    /// The bytes sent.
    pub fn transmitted_bytes(&self) -> Option<u64> {
        self.bytes(TRANSMITTED_WORDS, TRANSMITTED_BYTES)
    }

    /// The packets received.
    pub fn received_packets(&self) -> Option<u64> {
        self.total(RECEIVED_PACKETS)
    }

    /// The packets sent.
    pub fn transmitted_packets(&self) -> Option<u64> {
        self.total(TRANSMITTED_PACKETS)
    }

    /// The packets that were sent again, or on some drivers the events that caused that.
    pub fn retransmits(&self) -> Option<u64> {
        self.events(RETRANSMITS)
    }

    /// The packets that the port discarded, or had no receive buffer for.
    pub fn drops(&self) -> Option<u64> {
        self.events(DROPS)
    }

    /// The bad packets, the link's errors and the failed work requests.
    pub fn error_events(&self) -> Option<u64> {
        self.events(ERRORS)
    }

    /// The congestion notifications (CNPs) that have made the port's senders slow down.
    pub fn congestion_notifications(&self) -> Option<u64> {
        self.total(CONGESTION_NOTIFICATIONS)
    }

    fn bytes(&self, words: Quantity, bytes: Quantity) -> Option<u64> {
        match self.total(words) {
            Some(words) => words.checked_mul(4),
            None => self.total(bytes),
        }
    }

    /// Many of these counters have 32 bits. When one wraps, a plain sum falls to the others' total,
    /// which looks like a reset and then a burst. A sum that has 32 bits too goes on rising.
    fn events(&self, quantity: Quantity) -> Option<u64> {
        Some(self.total(quantity)? % (1 << 32))
    }

    fn total(&self, quantity: Quantity) -> Option<u64> {
        let is_counted = |sum: &&Sum| sum.first().is_some_and(|name| self.value(name).is_some());
        let names = quantity.iter().find(is_counted)?;

        let mut values = names.iter().filter_map(|name| self.value(name));
        values.try_fold(0, u64::checked_add)
    }

    /// ionic gives the highest number for a counter that its firmware does not keep.
    fn value(&self, name: &str) -> Option<u64> {
        let value = self.widest(name).or(self.hw_counters.get(name).copied());
        value.filter(|value| *value != u64::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The bytes and packets received and sent, the retransmits and the drops. A name that starts
    /// with `port_` is a standard counter's.
    fn totals(counters: &str) -> String {
        let mut port = PortCounters {
            port: 1,
            counters: Default::default(),
            counters_ext: Default::default(),
            hw_counters: Default::default(),
            errors: Vec::new(),
        };
        for pair in counters.split_whitespace() {
            let (name, value) = pair.split_once('=').unwrap();
            let group = match name.starts_with("port_") {
                true => &mut port.counters,
                false => &mut port.hw_counters,
            };
            group.insert(name.into(), value.parse().unwrap());
        }

        let totals = [
            port.received_bytes(),
            port.transmitted_bytes(),
            port.received_packets(),
            port.transmitted_packets(),
            port.retransmits(),
            port.drops(),
        ];
        totals
            .map(|total| total.map_or("-".into(), |total| total.to_string()))
            .join(" ")
    }

    #[test]
    fn each_drivers_traffic_is_counted_once() {
        for (driver, counters, expected) in [
            ("only one counter", "rx_bytes=700", "700 - - - - -"),
            (
                "mlx5",
                "port_rcv_data=100 port_xmit_data=200 port_rcv_packets=3 port_xmit_packets=4
                 roce_adp_retrans=1 roce_adp_retrans_to=50 packet_seq_err=4 out_of_buffer=5
                 port_xmit_discards=1",
                "400 800 3 4 5 6",
            ),
            (
                "bnxt_re 6.12",
                "rx_bytes=1 tx_bytes=2 rx_pkts=3 tx_pkts=4 rx_roce_only_bytes=50 to_retransmits=2
                 seq_err_naks_rcvd=3 rx_roce_discards=1 tx_roce_discards=2 rx_out_of_buffer=3",
                "1 2 3 4 5 6",
            ),
            (
                "bnxt_re 7.3",
                "port_rcv_data=100 rx_bytes=400 local_ack_timeout_err=5 rx_roce_discards=1
                 tx_roce_discards=2 port_xmit_discards=2 out_of_buffer=3",
                "400 - - - 5 6",
            ),
            (
                "efa",
                "rx_bytes=1 tx_bytes=2 rx_pkts=3 tx_pkts=4 recv_bytes=50 rdma_read_bytes=50
                 retrans_pkts=5 retrans_bytes=50 rx_drops=6",
                "1 2 3 4 5 6",
            ),
            (
                "erdma",
                "rx_bytes_cnt=1 tx_bytes_cnt=2 rx_packets_cnt=3 tx_packets_cnt=4
                 rx_disable_drop_cnt=1 tx_pps_limit_drop_cnt=5",
                "1 2 3 4 - 6",
            ),
            (
                "hfi1",
                "RxWords=2 TxWords=4 port_rcv_data=1 port_xmit_data=2 RcResend=5 PktDrop=6",
                "8 16 - - 5 6",
            ),
            ("hns", "rx_pkt=3 tx_pkt=4 rx_rc_pkt=3", "- - 3 4 - -"),
            (
                "ionic",
                "rx_rdma_ucast_bytes=700 rx_rdma_mcast_bytes=11 tx_rdma_ucast_bytes=2
                 tx_rdma_mcast_bytes=18446744073709551615 rx_rdma_ucast_pkts=3 tx_rdma_ucast_pkts=4
                 tx_rdma_retx_pkts=5 resp_rx_outof_buf=6",
                "711 2 3 4 5 6",
            ),
            (
                "irdma",
                "ip4InOctets=1 ip6InOctets=10 ip4InMcastOctets=1 ip4OutOctets=2 ip6OutOctets=20
                 ip4InPkts=3 ip4OutPkts=4 RetransSegs=5 ip4InDiscards=6",
                "11 22 3 4 5 6",
            ),
            (
                "mana",
                "rx_bytes=1 tx_bytes=2 rx_packets=3 tx_packets=4 requester_timeout=5
                 responder_rnr_nak=6",
                "1 2 3 4 5 6",
            ),
            (
                "rxe",
                "rcvd_bytes=1 sent_bytes=2 rcvd_pkts=3 sent_pkts=4 completer_retry_err=5
                 rcvd_seq_err=5 send_err=6",
                "1 2 3 4 5 6",
            ),
        ] {
            assert_eq!(totals(counters), expected, "{driver}");
        }
    }
}
