{{/* The release "rdma-cni" has the DaemonSets rdma-cni, rdma-nri, rdma-exporter and rdma-dra. */}}
{{- define "rdma-cni.prefix" -}}
{{ .Release.Name | trimSuffix "-cni" }}
{{- end }}

{{/* The installer and the NRI plugin have to agree on this name. */}}
{{- define "rdma-cni.nriName" -}}
{{ include "rdma-cni.prefix" . }}-nri
{{- end }}

{{- define "rdma-cni.image" -}}
{{- $advice := "Set image.repository to where you pushed the image that scripts/package builds." }}
{{- $repository := required $advice .Values.image.repository }}
{{- $has_version := regexMatch "[:@][^/]*$" $repository }}
{{- if and $has_version (or .Values.image.tag .Values.image.digest) }}
{{- fail "image.repository has a tag or a digest already, so leave out image.tag and image.digest." }}
{{- else if $has_version }}
{{- $repository }}
{{- else if .Values.image.digest }}
{{- $repository }}@{{ .Values.image.digest }}
{{- else }}
{{- $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}
{{- end }}

{{/*
A DaemonSet, up to its containers. The argument has the chart's context as "root", the DaemonSet's
"name", its own "values", whether an upgrade "surges", and whether it "hasAccount" of its name.
*/}}
{{- define "rdma-cni.daemonSet" -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace }}
  labels:
    app.kubernetes.io/part-of: rdma-cni
spec:
  selector:
    matchLabels:
      app: {{ .name }}
  updateStrategy:
    {{- if .surges }}
    # The old pod serves until the new one is ready, even if the new image cannot be pulled.
    rollingUpdate: { maxSurge: 100%, maxUnavailable: 0 }
    {{- else }}
    # Each node that is down counts against this.
    rollingUpdate: { maxUnavailable: {{ .root.Values.maxUnavailable }} }
    {{- end }}
  template:
    metadata:
      labels:
        {{- merge (dict "app" .name "app.kubernetes.io/part-of" "rdma-cni") .root.Values.podLabels | toYaml | nindent 8 }}
      {{- with .root.Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- if .hasAccount }}
      serviceAccountName: {{ .name }}
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      {{- with .values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "affinity" "tolerations" }}
      {{- with get $.root.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
{{- end }}

{{/* The fields that every container has. The argument has "root" and "values", as above. */}}
{{- define "rdma-cni.container" -}}
image: {{ include "rdma-cni.image" .root | quote }}
imagePullPolicy: {{ .root.Values.image.pullPolicy }}
resources:
  {{- toYaml .values.resources | nindent 2 }}
{{- end }}

{{/* The flag, the mount and the volume of a dataDir other than the default one. */}}
{{- define "rdma-cni.dataDirFlag" -}}
{{- with .Values.dataDir }}
            - {{ print "--data-dir=" . | quote }}
{{- end }}
{{- end }}

{{- define "rdma-cni.dataDirMount" -}}
{{- if and .Values.dataDir (ne (clean .Values.dataDir) "/var/lib/cni/rdma") }}
            - { name: data-dir, mountPath: {{ .Values.dataDir | quote }}, readOnly: true }
{{- end }}
{{- end }}

{{- define "rdma-cni.dataDirVolume" -}}
{{- with .Values.dataDir }}
        - name: data-dir
          hostPath: { path: {{ . | quote }}, type: DirectoryOrCreate }
{{- end }}
{{- end }}
