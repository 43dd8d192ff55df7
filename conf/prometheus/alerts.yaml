groups:
  - name: rdma
    rules:
      - alert: RdmaPortDown
        # A spare port that never had a cable is no fault.
        expr: >
          rdma_port_state < 4
          and (rdma_port_state{network!=""} or on (instance, device, port) max_over_time(rdma_port_state[1d]) >= 4)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance }} is not active"
      - alert: RdmaRetransmits
        expr: >
          sum without (counter) (rate(rdma_port_hw_events_total{
            counter=~"roce_adp_retrans|local_ack_timeout_err|packet_seq_err|retrans_pkts"}[5m])) > 10
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance }} loses packets: check PFC and ECN"
      - alert: RdmaOutOfBuffer
        expr: rate(rdma_port_hw_events_total{counter="out_of_buffer"}[5m]) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The application on {{ $labels.device }} of {{ $labels.instance }} posts too few receive buffers"
      - alert: RdmaDeviceStranded
        expr: rdma_device_stranded == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} is in a dead pod's namespace: run rdmactl doctor"
