{{- if .Values.exporter.enabled }}
{{- $name := print (include "rdma-cni.prefix" .) "-exporter" }}
{{- $this := dict "root" . "name" $name "values" .Values.exporter -}}
# Serves each node's RDMA metrics, those of pods' devices included. Scrape it with honor_labels.
{{ include "rdma-cni.daemonSet" $this }}
      hostNetwork: true # free devices are seen only from the host's network namespace
      {{- if .Values.exporter.podResources }}
      hostPID: true # the kernel names a resource's process only to those who can see it
      {{- end }}
      containers:
        - name: exporter
          {{- include "rdma-cni.container" $this | nindent 10 }}
          command: [/usr/bin/rdmactl, metrics]
          args:
            - --listen=$(NODE_IP):{{ .Values.exporter.port }}
            {{- include "rdma-cni.dataDirFlag" . }}
            {{- range .Values.exporter.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_IP
              valueFrom:
                fieldRef: { fieldPath: status.hostIP }
          ports:
            - { name: metrics, containerPort: {{ .Values.exporter.port }} }
          # A probe waits behind any scrape, so both fail if a scrape hangs in a driver.
          {{- range $probe, $seconds := dict "readinessProbe" 15 "livenessProbe" 60 }}
          {{ $probe }}:
            httpGet: { port: metrics, path: /healthz }
            periodSeconds: {{ $seconds }}
            timeoutSeconds: 50
          {{- end }}
          securityContext:
            runAsUser: 0 # the records and /run/rdma-cni are root's alone
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                - SYS_ADMIN # to enter a pod's namespace, and to open its sysfs and configfs
                {{- if .Values.exporter.podResources }}
                - SYS_PTRACE # to see which namespace another user's process is in
                {{- end }}
            seccompProfile:
              type: RuntimeDefault
            {{- with .Values.appArmorProfile }}
            appArmorProfile: {{ toJson . }}
            {{- end }}
            seLinuxOptions:
              type: spc_t # to read the host's directories below
          volumeMounts:
            # The pods' namespaces. Propagation shows new ones and lets dead ones go.
            - { name: netns, mountPath: {{ .Values.netnsDir | quote }}, readOnly: true, mountPropagation: HostToContainer }
            # Which devices the plugin is changing, and whether a call is stuck.
            - { name: locks, mountPath: /run/rdma-cni-locks, readOnly: true }
            # Which data directories hold records.
            - { name: run, mountPath: /run/rdma-cni, readOnly: true }
            # The plugin's calls.
            - { name: journal, mountPath: /run/rdma-cni-journal, readOnly: true }
            {{- if .Values.nri.enabled }}
            # Whether the NRI plugin serves, and which containers it has missed.
            - { name: presence, mountPath: /var/lib/cni/rdma-nri, readOnly: true }
            {{- end }}
            # Which pod holds which device.
            - { name: records, mountPath: /var/lib/cni/rdma, readOnly: true }
            # The names of the pods whose devices somebody else has moved.
            - { name: cni-results, mountPath: /var/lib/cni/results, readOnly: true }
            {{- include "rdma-cni.dataDirMount" . }}
      volumes:
        - name: netns
          hostPath: { path: {{ .Values.netnsDir | quote }}, type: DirectoryOrCreate }
        - name: locks
          hostPath: { path: /run/rdma-cni-locks, type: DirectoryOrCreate }
        - name: run
          hostPath: { path: /run/rdma-cni, type: DirectoryOrCreate }
        - name: journal
          hostPath: { path: /run/rdma-cni-journal, type: DirectoryOrCreate }
        - name: presence
          hostPath: { path: /var/lib/cni/rdma-nri, type: DirectoryOrCreate }
        - name: records
          hostPath: { path: /var/lib/cni/rdma, type: DirectoryOrCreate }
        - name: cni-results
          hostPath: { path: /var/lib/cni/results, type: DirectoryOrCreate }
        {{- include "rdma-cni.dataDirVolume" . }}
{{- end }}
