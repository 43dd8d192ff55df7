# Installs the plugin on every node. Set `image` to where you pushed the one from scripts/package.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rdma-cni
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app: rdma-cni
  template:
    metadata:
      labels:
        app: rdma-cni
    spec:
      hostNetwork: true # it must start before any pod network works
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      tolerations:
        - operator: Exists
      containers:
        - name: install
          image: localhost/rdma-cni:0.1.0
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
          resources:
            requests: { cpu: 1m, memory: 8Mi }
            limits: { memory: 32Mi }
          volumeMounts:
            - { name: cni-bin, mountPath: /host/opt/cni/bin }
      volumes:
        - name: cni-bin
          hostPath: { path: /opt/cni/bin, type: DirectoryOrCreate }
