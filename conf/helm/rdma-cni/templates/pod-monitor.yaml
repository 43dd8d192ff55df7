{{- if .Values.podMonitor.enabled }}
{{- if not .Values.exporter.enabled }}
{{- fail "podMonitor.enabled needs exporter.enabled, since it scrapes the exporter." }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- merge (dict "app.kubernetes.io/part-of" "rdma-cni") .Values.podMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      app: {{ include "rdma-cni.prefix" . }}-exporter
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.podMonitor.interval }}
      # Our labels name the pod that holds a device.
      honorLabels: true
      relabelings:
        - { action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance }
        # Otherwise a free device would seem to belong to the exporter's own pod.
        - { action: labeldrop, regex: namespace|pod|container }
{{- end }}
