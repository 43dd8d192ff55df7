groups:
  - name: rdma
    rules:
      - alert: RdmaPortDown
        # A port counts if a pod uses it, or if it was active on the host during the last day. A free VF
        # is down by design, and so are most ports of a PF in switchdev mode.
        expr: >
          rdma_port_state < 4
          and (
            rdma_port_state{network!=""}
            or rdma_port_state{pod!=""}
            or (rdma_port_state and on (instance, device) rdma_device_sharers)
            or on (instance, device, port) max_over_time(rdma_port_state{network=""}[1d]) >= 4
          )
          unless on (instance, device) (rdma_device_free_vf == 1 or rdma_device_info{switchdev="true"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: >-
            {{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance }} is not active
            {{- with $labels.pod }} (pod {{ $labels.namespace }}/{{ . }}){{ end }}
      - alert: RdmaLinkFlapping
        # In shared mode a VF's series go on from pod to pod, and it goes down between them.
        expr: >
          (
            changes(rdma_port_state[15m]) >= 4
            or sum without (counter) (increase(rdma_port_events_total{counter="link_downed"}[15m])) >= 2
          )
          unless on (instance, device) (
            rdma_device_info{physical_function!="", network="", pod=""} or rdma_device_info{switchdev="true"}
          )
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance }} keeps going down
            {{- with $labels.pod }} (pod {{ $labels.namespace }}/{{ . }}){{ end }}
      - alert: RdmaRetransmits
        expr: rate(rdma_port_retransmits_total[5m]) > 10
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance }} loses packets
            {{- with $labels.pod }} (pod {{ $labels.namespace }}/{{ . }}){{ end }}:
            check PFC and ECN
      - alert: RdmaOutOfBuffer
        expr: rate(rdma_port_hw_events_total{counter="out_of_buffer"}[5m]) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: >-
            The application on {{ $labels.device }} of {{ $labels.instance }} posts too few receive
            buffers
            {{- with $labels.pod }} (pod {{ $labels.namespace }}/{{ . }}){{ end }}
      - alert: RdmaDrops
        # The alert above is more exact, where it applies.
        expr: >
          rate(rdma_port_drops_total[5m]) > 1
          unless ignoring (counter) rate(rdma_port_hw_events_total{counter="out_of_buffer"}[5m]) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance }} drops packets
            {{- with $labels.pod }} (pod {{ $labels.namespace }}/{{ . }}){{ end }}
      - alert: RdmaCounterSaturated
        # These are the two counters that RdmaLinkFlapping and RdmaDrops go by.
        expr: rdma_port_counter_saturated{counter=~"link_downed|port_xmit_discards"}
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.counter }} of {{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance }} has
            stopped at its maximum, so no alert sees it rise
            {{- with $labels.pod }} (pod {{ $labels.namespace }}/{{ . }}){{ end }}: reset the port's counters
      - alert: RdmaAddsFailing
        expr: rdma_cni_failing_adds >= 3
        labels: { severity: critical }
        annotations:
          summary: >-
            Network {{ $labels.network }} on {{ $labels.instance }} fails with code
            {{ $labels.code }}
            {{- with $labels.pod }} (pod {{ $labels.namespace }}/{{ . }}){{ end }}: run rdmactl events --failed
      - alert: RdmaCallStuck
        expr: rdma_cni_stuck_call_seconds >= 60
        labels: { severity: critical }
        annotations:
          summary: >-
            {{ $labels.verb }} of {{ or $labels.device $labels.bus_id }} on {{ $labels.instance }} hangs
            {{- with $labels.pod }} (pod {{ $labels.namespace }}/{{ . }}){{ end }}: run rdmactl doctor
      - alert: RdmaNriPluginAway
        expr: rdma_nri_connected == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The NRI plugin on {{ $labels.instance }} is not connected, so new containers get nothing from it
      - alert: RdmaContainerMissed
        expr: rdma_nri_unserved_containers{reason="missed"}
        labels: { severity: critical }
        annotations:
          summary: >-
            Container {{ $labels.container }} on {{ $labels.instance }} runs without its RDMA
            (pod {{ $labels.namespace }}/{{ $labels.pod }}): re-create the pod
      - alert: RdmaContainersLeftOut
        expr: rdma_nri_unserved_containers{reason="left_out"}
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: >-
            No running container of pod {{ $labels.namespace }}/{{ $labels.pod }} has its RDMA:
            check the annotation rdma-cni.local/containers
      - alert: RdmaClaimUnserved
        expr: rdma_device_awaited
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: >-
            {{ $labels.device }} on {{ $labels.instance }} is claimed, but is not in its pod
            (pod {{ $labels.namespace }}/{{ $labels.pod }}): run rdmactl doctor
      - alert: RdmaDeviceMissing
        expr: rdma_device_missing > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: >-
            {{ $labels.device }} on {{ $labels.instance }} has vanished
            {{- with $labels.pod }} (pod {{ $labels.namespace }}/{{ . }}){{ end }}:
            re-create the pod
      - alert: RdmaDeviceStranded
        expr: rdma_device_stranded == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.device }} on {{ $labels.instance }} is in a dead pod's
            namespace
            {{- with $labels.pod }} (pod {{ $labels.namespace }}/{{ . }}){{ end }}: run rdmactl doctor
      - alert: RdmaExporterSilent
        # It ends after an hour, so that a node which was taken out of service does not alert for ever.
        expr: >
          max by (instance) (max_over_time(rdma_subsystem_loaded[1h]))
          unless on (instance) rdma_subsystem_loaded
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The RDMA exporter on {{ $labels.instance }} does not answer, so its pods are not watched
