{{- if .Values.dra.enabled }}
{{- if or (not .Values.nri.enabled) .Values.nri.optional }}
{{- fail "dra.enabled needs nri.enabled without nri.optional, because the NRI plugin gives a claim's pods their device files." }}
{{- end }}
{{- $name := print (include "rdma-cni.prefix" .) "-dra" }}
{{- $this := dict "root" . "name" $name "values" .Values.dra "hasAccount" true }}
{{- $kubelet := clean .Values.dra.kubeletDir }}
{{- $flag := print "--kubelet-dir=" $kubelet | quote -}}
# Tells the scheduler of each node's RDMA devices, and reserves those that it chooses.
{{ include "rdma-cni.daemonSet" $this }}
      hostNetwork: true # free devices are seen only from the host's network namespace
      containers:
        - name: dra
          {{- include "rdma-cni.container" $this | nindent 10 }}
          command: [/usr/bin/rdma-dra]
          args:
            - --node=$(NODE_NAME)
            - {{ $flag }}
            - --shares={{ .Values.dra.shares }}
            - {{ print "--resource-name=" .Values.dra.resourceName | quote }}
            {{- range .Values.dra.devices }}
            - {{ print "--devices=" . | quote }}
            {{- end }}
            {{- include "rdma-cni.dataDirFlag" . }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: { fieldPath: spec.nodeName }
          # It is ready once kubelet has registered it, and while it can publish.
          readinessProbe:
            exec:
              command: [/usr/bin/rdma-dra, {{ $flag }}, --probe=ready]
            timeoutSeconds: 10
          # It is restarted if it cannot read the devices for 5 minutes.
          livenessProbe:
            exec:
              command: [/usr/bin/rdma-dra, {{ $flag }}, --probe=alive]
            periodSeconds: 60
            timeoutSeconds: 20
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            # It enters pods' namespaces, and opens each uverbsN to see whether its device can move.
            privileged: true
          volumeMounts:
            # kubelet is told the socket's path, so that has to be the node's.
            - { name: service, mountPath: {{ print $kubelet "/plugins/rdma-cni.local" | quote }} }
            - { name: registration, mountPath: {{ print $kubelet "/plugins_registry" | quote }} }
            # Where it tells the other plugins which pod has claimed what.
            - { name: presence, mountPath: /var/lib/cni/rdma-nri }
            # Where it has the runtime mark a claim's containers.
            - { name: cdi, mountPath: /var/run/cdi }
            # The pods' namespaces. Propagation shows new ones and lets dead ones go.
            - { name: netns, mountPath: {{ .Values.netnsDir | quote }}, readOnly: true, mountPropagation: HostToContainer }
            - { name: devices, mountPath: /dev/infiniband }
            - { name: locks, mountPath: /run/rdma-cni-locks, readOnly: true }
            - { name: records, mountPath: /var/lib/cni/rdma, readOnly: true }
            {{- include "rdma-cni.dataDirMount" . }}
      volumes:
        - name: service
          hostPath: { path: {{ print $kubelet "/plugins/rdma-cni.local" | quote }}, type: DirectoryOrCreate }
        - name: registration
          hostPath: { path: {{ print $kubelet "/plugins_registry" | quote }}, type: Directory }
        - name: presence
          hostPath: { path: /var/lib/cni/rdma-nri, type: DirectoryOrCreate }
        - name: cdi
          hostPath: { path: /var/run/cdi, type: DirectoryOrCreate }
        - name: netns
          hostPath: { path: {{ .Values.netnsDir | quote }}, type: DirectoryOrCreate }
        - name: devices
          hostPath: { path: /dev/infiniband, type: DirectoryOrCreate }
        - name: locks
          hostPath: { path: /run/rdma-cni-locks, type: DirectoryOrCreate }
        - name: records
          hostPath: { path: /var/lib/cni/rdma, type: DirectoryOrCreate }
        {{- include "rdma-cni.dataDirVolume" . }}
---
# A claimed device stays in its slice when it falls sick, so the class leaves such a one out.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: rdma-cni.local
spec:
  {{- with .Values.dra.extendedResourceName }}
  extendedResourceName: {{ quote . }}
  {{- end }}
  selectors:
    - cel:
        expression: device.driver == "rdma-cni.local" && device.attributes["rdma-cni.local"].healthy
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  # A slice is owned by its node, which takes the node's UID.
  - { apiGroups: [""], resources: [nodes], verbs: [get] }
  # Only a pod tells which of its containers name a claim.
  - { apiGroups: [""], resources: [pods], verbs: [get] }
  - { apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, watch] }
  - { apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list, watch, create, update, delete] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }} }
{{- end }}
