{{- if .Values.nri.enabled }}
{{- $name := include "rdma-cni.nriName" . }}
{{- $this := dict "root" . "name" $name "values" .Values.nri "surges" true }}
{{- $socket := "--probe-socket=/run/probes/nri.sock" -}}
# Gives each container its pod's RDMA device files and locked memory. The runtime must have NRI enabled.
{{ include "rdma-cni.daemonSet" $this }}
      hostNetwork: true # it must know the host's network namespace from a pod's
      containers:
        - name: nri
          {{- include "rdma-cni.container" $this | nindent 10 }}
          command: [/usr/bin/rdmactl, nri]
          args:
            - {{ $socket }}
            - --daemon-set=$(NAMESPACE)/{{ $name }}
            {{- if .Values.nri.optional }}
            - --optional
            {{- if not (has "--any-uverbs" .Values.nri.extraArgs) }}
            - --any-uverbs
            {{- end }}
            {{- end }}
            {{- include "rdma-cni.dataDirFlag" . }}
            {{- range .Values.nri.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: { fieldPath: metadata.namespace }
          # It is ready while the runtime is connected.
          readinessProbe:
            exec:
              command: [/usr/bin/rdmactl, nri, {{ $socket }}, --probe=ready]
            timeoutSeconds: 10
          # It is restarted if all its reads of devices hang.
          livenessProbe:
            exec:
              command: [/usr/bin/rdmactl, nri, {{ $socket }}, --probe=alive]
            periodSeconds: 30
            timeoutSeconds: 20
          securityContext:
            runAsUser: 0 # the socket and the records are root's alone
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [SYS_ADMIN] # to enter a pod's namespace, and to open its sysfs
            seccompProfile:
              type: RuntimeDefault
            {{- with .Values.appArmorProfile }}
            appArmorProfile: {{ toJson . }}
            {{- end }}
            seLinuxOptions:
              type: spc_t # to use the host's directories below
          volumeMounts:
            - { name: probes, mountPath: /run/probes }
            # The directory and not the socket, which the runtime makes anew at each start.
            - { name: nri, mountPath: /var/run/nri, readOnly: true }
            # The pods' namespaces. Propagation shows new ones and lets dead ones go.
            - { name: netns, mountPath: {{ .Values.netnsDir | quote }}, readOnly: true, mountPropagation: HostToContainer }
            # Where it tells the CNI plugin that it serves.
            - { name: presence, mountPath: /var/lib/cni/rdma-nri }
            # Which pod has which device.
            - { name: records, mountPath: /var/lib/cni/rdma, readOnly: true }
            {{- include "rdma-cni.dataDirMount" . }}
      volumes:
        - name: probes
          emptyDir: { medium: Memory }
        - name: nri
          hostPath: { path: {{ .Values.nri.socketDir | quote }}, type: DirectoryOrCreate }
        - name: netns
          hostPath: { path: {{ .Values.netnsDir | quote }}, type: DirectoryOrCreate }
        - name: presence
          hostPath: { path: /var/lib/cni/rdma-nri, type: DirectoryOrCreate }
        - name: records
          hostPath: { path: /var/lib/cni/rdma, type: DirectoryOrCreate }
        {{- include "rdma-cni.dataDirVolume" . }}
{{- end }}
