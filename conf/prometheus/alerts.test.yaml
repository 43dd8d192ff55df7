# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a port alerts if it was up or a pod uses it, and a spare one, a free VF or a vport does not
    interval: 1m
    input_series:
      - { series: 'rdma_port_state{instance="n", device="fell", port="1"}', values: 4x4 1x20 }
      - { series: 'rdma_port_state{instance="n", device="held", port="1", network="rail", namespace="t", pod="a"}', values: 2x25 }
      - { series: 'rdma_port_state{instance="n", device="shared", port="1"}', values: 1x25 }
      - { series: 'rdma_device_sharers{instance="n", device="shared", pod="b"}', values: 1x25 }
      - { series: 'rdma_port_state{instance="n", device="spare", port="1"}', values: 1x25 }
      - { series: 'rdma_port_state{instance="n", device="fine", port="1"}', values: 4x25 }
      - { series: 'rdma_port_state{instance="n", device="vf", port="1"}', values: 4x4 1x20 }
      - { series: 'rdma_device_free_vf{instance="n", device="vf"}', values: 0x4 1x20 }
      - { series: 'rdma_port_state{instance="n", device="pf", port="2"}', values: 4x4 1x20 }
      - { series: 'rdma_device_info{instance="n", device="pf", switchdev="true"}', values: 1x25 }
      # Somebody else has moved this one, so it has no network.
      - { series: 'rdma_port_state{instance="n", device="theirs", port="1", namespace="t", pod="c"}', values: 2x25 }
      # In a virtual machine a VF does not show its PF.
      - { series: 'rdma_port_state{instance="n", device="returned", port="1", network="rail"}', values: 4x4 stale }
      - { series: 'rdma_port_state{instance="n", device="returned", port="1"}', values: _x5 1x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: RdmaPortDown
        exp_alerts:
          - exp_labels: { severity: critical, instance: n, device: fell, port: "1" }
            exp_annotations: { summary: fell/1 on n is not active }
          - exp_labels: { severity: critical, instance: n, device: held, port: "1", network: rail, namespace: t, pod: a }
            exp_annotations: { summary: held/1 on n is not active (pod t/a) }
          - exp_labels: { severity: critical, instance: n, device: shared, port: "1" }
            exp_annotations: { summary: shared/1 on n is not active }
          - exp_labels: { severity: critical, instance: n, device: theirs, port: "1", namespace: t, pod: c }
            exp_annotations: { summary: theirs/1 on n is not active (pod t/c) }
  - name: a link flaps by its state or by its counter, and a VF between pods does not
    interval: 1m
    input_series:
      - { series: 'rdma_port_state{instance="n", device="slow", port="1", namespace="t", pod="a"}', values: 4 1 4 1 4x10 }
      - { series: 'rdma_device_info{instance="n", device="slow", physical_function="0000:3b:00.0", namespace="t", pod="a"}', values: 1x14 }
      - { series: 'rdma_port_events_total{instance="n", device="fast", port="1", counter="link_downed"}', values: 0+1x14 }
      - { series: 'rdma_port_state{instance="n", device="once", port="1"}', values: 4 1 4x12 }
      - { series: 'rdma_port_state{instance="n", device="vf", port="1"}', values: 4 1 4 1 4x10 }
      - { series: 'rdma_device_info{instance="n", device="vf", physical_function="0000:3b:00.0"}', values: 1x14 }
    alert_rule_test:
      - eval_time: 10m
        alertname: RdmaLinkFlapping
        exp_alerts:
          - exp_labels: { severity: warning, instance: n, device: slow, port: "1", namespace: t, pod: a }
            exp_annotations: { summary: slow/1 on n keeps going down (pod t/a) }
          - exp_labels: { severity: warning, instance: n, device: fast, port: "1" }
            exp_annotations: { summary: fast/1 on n keeps going down }
  - name: counters alert on their rate, not their total, and once for one cause
    interval: 1m
    input_series:
      - { series: 'rdma_port_retransmits_total{instance="n", device="a", port="1", namespace="t", pod="a"}', values: 0+800x25 }
      - { series: 'rdma_port_drops_total{instance="n", device="a", port="1", namespace="t", pod="a"}', values: 0+120x25 }
      - { series: 'rdma_port_retransmits_total{instance="n", device="b", port="1"}', values: 9000x25 }
      - { series: 'rdma_port_drops_total{instance="n", device="b", port="1"}', values: 0+120x25 }
      - { series: 'rdma_port_hw_events_total{instance="n", device="b", port="1", counter="out_of_buffer"}', values: 0+120x25 }
    alert_rule_test:
      - eval_time: 20m
        alertname: RdmaRetransmits
        exp_alerts:
          - exp_labels: { severity: warning, instance: n, device: a, port: "1", namespace: t, pod: a }
            exp_annotations: { summary: "a/1 on n loses packets (pod t/a): check PFC and ECN" }
      - eval_time: 20m
        alertname: RdmaDrops
        exp_alerts:
          - exp_labels: { severity: warning, instance: n, device: a, port: "1", namespace: t, pod: a }
            exp_annotations: { summary: a/1 on n drops packets (pod t/a) }
      - eval_time: 20m
        alertname: RdmaOutOfBuffer
        exp_alerts:
          - exp_labels: { severity: warning, instance: n, device: b, port: "1", counter: out_of_buffer }
            exp_annotations: { summary: The application on b of n posts too few receive buffers }
  - name: a pod that cannot start, or has lost its device, is named
    interval: 1m
    input_series:
      - { series: 'rdma_cni_failing_adds{instance="n", namespace="t", pod="a", network="rail", code="107"}', values: 1+1x9 }
      - { series: 'rdma_cni_failing_adds{instance="n", namespace="t", pod="b", network="rail", code="11"}', values: 1x9 }
      - { series: 'rdma_device_missing{instance="n", device="d", namespace="t", pod="c"}', values: 1x9 }
    alert_rule_test:
      - eval_time: 5m
        alertname: RdmaAddsFailing
        exp_alerts:
          - exp_labels: { severity: critical, instance: n, namespace: t, pod: a, network: rail, code: "107" }
            exp_annotations: { summary: "Network rail on n fails with code 107 (pod t/a): run rdmactl events --failed" }
      - eval_time: 5m
        alertname: RdmaDeviceMissing
        exp_alerts:
          - exp_labels: { severity: critical, instance: n, device: d, namespace: t, pod: c }
            exp_annotations: { summary: "d on n has vanished (pod t/c): re-create the pod" }
  - name: a move that hangs is named, and one that is only slow is not
    interval: 1m
    input_series:
      - { series: 'rdma_cni_stuck_call_seconds{instance="n", device="a", verb="DEL", namespace="t", pod="p"}', values: 10+60x3 }
      - { series: 'rdma_cni_stuck_call_seconds{instance="n", device="b", verb="ADD"}', values: _ _ 15 }
    alert_rule_test:
      - eval_time: 2m
        alertname: RdmaCallStuck
        exp_alerts:
          - exp_labels: { severity: critical, instance: n, device: a, verb: DEL, namespace: t, pod: p }
            exp_annotations: { summary: "DEL of a on n hangs (pod t/p): run rdmactl doctor" }
  - name: a restart of the NRI plugin is no fault, but a missed container is one at once
    interval: 1m
    input_series:
      - { series: 'rdma_nri_connected{instance="away"}', values: 0x9 }
      - { series: 'rdma_nri_connected{instance="back"}', values: 1 1 0 1x9 }
      - { series: 'rdma_nri_unserved_containers{instance="n", namespace="t", pod="a", container="c", reason="missed"}', values: _ _ 1x9 }
      - { series: 'rdma_nri_unserved_containers{instance="n", namespace="t", pod="b", container="c", reason="left_out"}', values: 1x9 }
    alert_rule_test:
      - eval_time: 2m
        alertname: RdmaNriPluginAway
        exp_alerts:
          - exp_labels: { severity: critical, instance: away }
            exp_annotations: { summary: "The NRI plugin on away is not connected, so new containers get nothing from it" }
      - eval_time: 2m
        alertname: RdmaContainerMissed
        exp_alerts:
          - exp_labels: { severity: critical, instance: n, namespace: t, pod: a, container: c, reason: missed }
            exp_annotations: { summary: "Container c on n runs without its RDMA (pod t/a): re-create the pod" }
      - { eval_time: 2m, alertname: RdmaContainersLeftOut, exp_alerts: [] }
      - eval_time: 6m
        alertname: RdmaContainersLeftOut
        exp_alerts:
          - exp_labels: { severity: warning, instance: n, namespace: t, pod: b, container: c, reason: left_out }
            exp_annotations: { summary: "No running container of pod t/b has its RDMA: check the annotation rdma-cni.local/containers" }
  - name: a full counter alerts only if another alert goes by it
    interval: 1m
    input_series:
      - { series: 'rdma_port_counter_saturated{instance="n", device="a", port="1", counter="link_downed"}', values: 1x25 }
      - { series: 'rdma_port_counter_saturated{instance="n", device="a", port="1", counter="port_xmit_wait"}', values: 1x25 }
    alert_rule_test:
      - eval_time: 15m
        alertname: RdmaCounterSaturated
        exp_alerts:
          - exp_labels: { severity: warning, instance: n, device: a, port: "1", counter: link_downed }
            exp_annotations:
              summary: "link_downed of a/1 on n has stopped at its maximum, so no alert sees it rise: reset the port's counters"
  - name: a device on its way home is not stranded
    interval: 1m
    input_series:
      - { series: 'rdma_device_stranded{instance="n", device="a", namespace="t", pod="a"}', values: 1x25 }
      - { series: 'rdma_device_stranded{instance="n", device="b"}', values: 0x13 1 1 0x10 }
    alert_rule_test:
      - eval_time: 15m
        alertname: RdmaDeviceStranded
        exp_alerts:
          - exp_labels: { severity: warning, instance: n, device: a, namespace: t, pod: a }
            exp_annotations: { summary: "a on n is in a dead pod's namespace (pod t/a): run rdmactl doctor" }
  - name: an exporter that stops answering alerts
    interval: 1m
    input_series:
      - { series: 'rdma_subsystem_loaded{instance="quiet"}', values: 1x4 stale }
      - { series: 'rdma_subsystem_loaded{instance="fine"}', values: 1x25 }
    alert_rule_test:
      - eval_time: 15m
        alertname: RdmaExporterSilent
        exp_alerts:
          - exp_labels: { severity: warning, instance: quiet }
            exp_annotations: { summary: "The RDMA exporter on quiet does not answer, so its pods are not watched" }
  - name: a claimed device that waits for long alerts, and one on its way into a pod does not
    interval: 1m
    input_series:
      - { series: 'rdma_device_awaited{instance="n", device="a", namespace="t", pod="a"}', values: 1x25 }
      - { series: 'rdma_device_awaited{instance="n", device="b", namespace="t", pod="b"}', values: _x14 1 }
    alert_rule_test:
      - eval_time: 15m
        alertname: RdmaClaimUnserved
        exp_alerts:
          - exp_labels: { severity: critical, instance: n, device: a, namespace: t, pod: a }
            exp_annotations:
              summary: "a on n is claimed, but is not in its pod (pod t/a): run rdmactl doctor"
