# Optional: serves each node's RDMA metrics, pods' devices included. Scrape it with honor_labels.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rdma-exporter
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app: rdma-exporter
  template:
    metadata:
      labels:
        app: rdma-exporter
    spec:
      hostNetwork: true # free devices are seen only from the host's network namespace
      automountServiceAccountToken: false
      tolerations:
        - operator: Exists
      containers:
        - name: exporter
          image: localhost/rdma-cni:0.1.0
          command: [/usr/bin/rdmactl, metrics, "--listen=$(NODE_IP):9879"]
          env:
            - name: NODE_IP
              valueFrom:
                fieldRef: { fieldPath: status.hostIP }
          ports:
            - { name: metrics, containerPort: 9879 }
          securityContext:
            runAsUser: 0 # the records and /run/rdma-cni are root's alone
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [SYS_ADMIN] # to enter a pod's namespace, and to open its sysfs and configfs
            seccompProfile:
              type: RuntimeDefault
            seLinuxOptions:
              type: spc_t # to read the host's directories below
          resources:
            requests: { cpu: 10m, memory: 16Mi }
            limits: { memory: 128Mi }
          volumeMounts:
            # The pods' namespaces. Propagation shows new ones and lets dead ones go.
            - { name: netns, mountPath: /var/run/netns, readOnly: true, mountPropagation: HostToContainer }
            # Which pod holds which device. Add any other dataDir at its own path.
            - { name: records, mountPath: /var/lib/cni/rdma, readOnly: true }
            # Which device the plugin is changing, and which configfs directories the exporter made.
            - { name: run, mountPath: /run/rdma-cni }
            # The plugin's calls.
            - { name: journal, mountPath: /run/rdma-cni-journal, readOnly: true }
      volumes:
        - name: netns
          hostPath: { path: /var/run/netns, type: DirectoryOrCreate }
        - name: records
          hostPath: { path: /var/lib/cni/rdma, type: DirectoryOrCreate }
        - name: run
          hostPath: { path: /run/rdma-cni, type: DirectoryOrCreate }
        - name: journal
          hostPath: { path: /run/rdma-cni-journal, type: DirectoryOrCreate }
