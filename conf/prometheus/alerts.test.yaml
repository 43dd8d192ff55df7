# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a port alerts if it was up or a pod has it, and a spare one does not
    interval: 1m
    input_series:
      - { series: 'rdma_port_state{instance="n", device="fell", port="1"}', values: 4x4 1x20 }
      - { series: 'rdma_port_state{instance="n", device="held", port="1", network="rail"}', values: 2x25 }
      - { series: 'rdma_port_state{instance="n", device="spare", port="1"}', values: 1x25 }
      - { series: 'rdma_port_state{instance="n", device="fine", port="1"}', values: 4x25 }
    alert_rule_test:
      - eval_time: 15m
        alertname: RdmaPortDown
        exp_alerts:
          - exp_labels: { severity: critical, instance: n, device: fell, port: "1" }
            exp_annotations: { summary: fell/1 on n is not active }
          - exp_labels: { severity: critical, instance: n, device: held, port: "1", network: rail }
            exp_annotations: { summary: held/1 on n is not active }
  - name: counters alert on their rate, not their total
    interval: 1m
    input_series:
      - { series: 'rdma_port_hw_events_total{instance="n", device="a", port="1", counter="roce_adp_retrans"}', values: 0+400x25 }
      - { series: 'rdma_port_hw_events_total{instance="n", device="a", port="1", counter="packet_seq_err"}', values: 0+400x25 }
      - { series: 'rdma_port_hw_events_total{instance="n", device="a", port="1", counter="out_of_buffer"}', values: 9000x25 }
      - { series: 'rdma_port_hw_events_total{instance="n", device="b", port="1", counter="roce_adp_retrans"}', values: 9000x25 }
      - { series: 'rdma_port_hw_events_total{instance="n", device="b", port="1", counter="out_of_buffer"}', values: 0+120x25 }
    alert_rule_test:
      - eval_time: 20m
        alertname: RdmaRetransmits
        exp_alerts:
          - exp_labels: { severity: warning, instance: n, device: a, port: "1" }
            exp_annotations: { summary: "a/1 on n loses packets: check PFC and ECN" }
      - eval_time: 20m
        alertname: RdmaOutOfBuffer
        exp_alerts:
          - exp_labels: { severity: warning, instance: n, device: b, port: "1", counter: out_of_buffer }
            exp_annotations: { summary: The application on b of n posts too few receive buffers }
  - name: a device on its way home is not stranded
    interval: 1m
    input_series:
      - { series: 'rdma_device_stranded{instance="n", device="a"}', values: 1x25 }
      - { series: 'rdma_device_stranded{instance="n", device="b"}', values: 0x13 1 1 0x10 }
    alert_rule_test:
      - eval_time: 15m
        alertname: RdmaDeviceStranded
        exp_alerts:
          - exp_labels: { severity: warning, instance: n, device: a }
            exp_annotations: { summary: "a on n is in a dead pod's namespace: run rdmactl doctor" }
