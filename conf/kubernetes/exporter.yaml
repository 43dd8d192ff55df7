# Generated from conf/helm by scripts/manifests. Change the chart, and not this file.
# Serves each node's RDMA metrics, those of pods' devices included. Scrape it with honor_labels.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rdma-exporter
  namespace: kube-system
  labels:
    app.kubernetes.io/part-of: rdma-cni
spec:
  selector:
    matchLabels:
      app: rdma-exporter
  updateStrategy:
    # Each node that is down counts against this.
    rollingUpdate: { maxUnavailable: 60% }
  template:
    metadata:
      labels:
        app: rdma-exporter
        app.kubernetes.io/part-of: rdma-cni
    spec:
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: kubernetes.io/arch
                operator: In
                values:
                - amd64
                - arm64
      tolerations:
        - operator: Exists
      hostNetwork: true # free devices are seen only from the host's network namespace
      containers:
        - name: exporter
          image: "localhost/rdma-cni:0.3.0"
          imagePullPolicy: IfNotPresent
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 10m
              memory: 16Mi
          command: [/usr/bin/rdmactl, metrics]
          args:
            - --listen=$(NODE_IP):24791
          env:
            - name: NODE_IP
              valueFrom:
                fieldRef: { fieldPath: status.hostIP }
          ports:
            - { name: metrics, containerPort: 24791 }
          # A probe waits behind any scrape, so both fail if a scrape hangs in a driver.
          livenessProbe:
            httpGet: { port: metrics, path: /healthz }
            periodSeconds: 60
            timeoutSeconds: 50
          readinessProbe:
            httpGet: { port: metrics, path: /healthz }
            periodSeconds: 15
            timeoutSeconds: 50
          securityContext:
            runAsUser: 0 # the records and /run/rdma-cni are root's alone
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                - SYS_ADMIN # to enter a pod's namespace, and to open its sysfs and configfs
            seccompProfile:
              type: RuntimeDefault
            seLinuxOptions:
              type: spc_t # to read the host's directories below
          volumeMounts:
            # The pods' namespaces. Propagation shows new ones and lets dead ones go.
            - { name: netns, mountPath: "/var/run/netns", readOnly: true, mountPropagation: HostToContainer }
            # Which devices the plugin is changing, and whether a call is stuck.
            - { name: locks, mountPath: /run/rdma-cni-locks, readOnly: true }
            # Which data directories hold records.
            - { name: run, mountPath: /run/rdma-cni, readOnly: true }
            # The plugin's calls.
            - { name: journal, mountPath: /run/rdma-cni-journal, readOnly: true }
            # Whether the NRI plugin serves, and which containers it has missed.
            - { name: presence, mountPath: /var/lib/cni/rdma-nri, readOnly: true }
            # Which pod holds which device.
            - { name: records, mountPath: /var/lib/cni/rdma, readOnly: true }
            # The names of the pods whose devices somebody else has moved.
            - { name: cni-results, mountPath: /var/lib/cni/results, readOnly: true }
      volumes:
        - name: netns
          hostPath: { path: "/var/run/netns", type: DirectoryOrCreate }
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
