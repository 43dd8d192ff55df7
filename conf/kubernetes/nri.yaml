# Gives each container its pod's RDMA device files and locked memory. The runtime must have NRI enabled.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rdma-nri
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app: rdma-nri
  template:
    metadata:
      labels:
        app: rdma-nri
    spec:
      hostNetwork: true # it must know the host's network namespace from a pod's
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      tolerations:
        - operator: Exists
      containers:
        - name: nri
          image: localhost/rdma-cni:0.1.0
          command: [/usr/bin/rdmactl, nri]
          securityContext:
            runAsUser: 0 # the socket and the records are root's alone
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [SYS_ADMIN] # to enter a pod's namespace, and to open its sysfs
            seccompProfile:
              type: RuntimeDefault
            seLinuxOptions:
              type: spc_t # to use the host's directories below
          resources:
            # It has no CPU limit, because the runtime waits only 2 seconds for each answer.
            requests: { cpu: 50m, memory: 16Mi }
            limits: { memory: 64Mi }
          volumeMounts:
            # The directory and not the socket, which the runtime makes anew at each start.
            - { name: nri, mountPath: /var/run/nri, readOnly: true }
            # The pods' namespaces. Propagation shows new ones and lets dead ones go.
            - { name: netns, mountPath: /var/run/netns, readOnly: true, mountPropagation: HostToContainer }
            # Which pod has which device. Mount any other dataDir too, and name it with --data-dir.
            - { name: records, mountPath: /var/lib/cni/rdma, readOnly: true }
      volumes:
        - name: nri
          hostPath: { path: /var/run/nri, type: DirectoryOrCreate }
        - name: netns
          hostPath: { path: /var/run/netns, type: DirectoryOrCreate }
        - name: records
          hostPath: { path: /var/lib/cni/rdma, type: DirectoryOrCreate }
