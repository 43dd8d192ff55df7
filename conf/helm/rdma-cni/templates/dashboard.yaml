{{- if .Values.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels:
    {{- merge (dict "app.kubernetes.io/part-of" "rdma-cni") .Values.dashboard.labels | toYaml | nindent 4 }}
data:
  rdma-cni.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
