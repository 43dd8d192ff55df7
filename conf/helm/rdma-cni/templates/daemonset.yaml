{{- if .Values.installer.enabled }}
{{- $this := dict "root" . "name" .Release.Name "values" .Values.installer }}
{{- $rdmactl := .Values.installer.rdmactl }}
{{- $flags := list }}
{{- if and $rdmactl.enabled $rdmactl.directory }}
{{- $flags = list "--rdmactl-dir=/host/rdmactl" }}
{{- else if $rdmactl.enabled }}
{{- $flags = list "--rdmactl-dir=/host/opt/cni/bin" }}
{{- end -}}
# Installs the CNI plugin on every node.
{{ include "rdma-cni.daemonSet" $this }}
      hostNetwork: true # it must start before any pod network works
      containers:
        - name: install
          {{- include "rdma-cni.container" $this | nindent 10 }}
          {{- if and .Values.nri.enabled (not .Values.nri.optional) }}
          args: {{ append $flags (printf "--nri-daemon-set=$(NAMESPACE)/%s" (include "rdma-cni.nriName" .)) | toJson }}
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: { fieldPath: metadata.namespace }
          {{- else }}
          args: {{ toJson $flags }}
          {{- end }}
          # Both fail if the node's copy is missing or is another program. A restart copies it again.
          {{- range $probe, $seconds := dict "readinessProbe" 30 "livenessProbe" 60 }}
          {{ $probe }}:
            exec:
              command: {{ concat (list "/usr/bin/rdma" "install" "--check") $flags | toJson }}
            periodSeconds: {{ $seconds }}
            timeoutSeconds: 20
          {{- end }}
          securityContext:
            runAsUser: 0 # the owner of the CNI directory
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
            seLinuxOptions:
              type: spc_t # SELinux lets no other container type write to a host's directory
          volumeMounts:
            - { name: cni-bin, mountPath: /host/opt/cni/bin }
            {{- if and $rdmactl.enabled $rdmactl.directory }}
            - { name: rdmactl, mountPath: /host/rdmactl }
            {{- end }}
            {{- if .Values.nri.enabled }}
            - { name: presence, mountPath: /var/lib/cni/rdma-nri }
            {{- end }}
      volumes:
        - name: cni-bin
          hostPath: { path: {{ .Values.cniBinDir | quote }}, type: DirectoryOrCreate }
        {{- if and $rdmactl.enabled $rdmactl.directory }}
        - name: rdmactl
          hostPath: { path: {{ $rdmactl.directory | quote }}, type: DirectoryOrCreate }
        {{- end }}
        {{- if .Values.nri.enabled }}
        - name: presence
          hostPath: { path: /var/lib/cni/rdma-nri, type: DirectoryOrCreate }
        {{- end }}
{{- end }}
