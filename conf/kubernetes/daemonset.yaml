# Generated from conf/helm by scripts/manifests. Change the chart, and not this file.
# Installs the CNI plugin on every node.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rdma-cni
  namespace: kube-system
  labels:
    app.kubernetes.io/part-of: rdma-cni
spec:
  selector:
    matchLabels:
      app: rdma-cni
  updateStrategy:
    # Each node that is down counts against this.
    rollingUpdate: { maxUnavailable: 60% }
  template:
    metadata:
      labels:
        app: rdma-cni
        app.kubernetes.io/part-of: rdma-cni
    spec:
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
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
      hostNetwork: true # it must start before any pod network works
      containers:
        - name: install
          image: "localhost/rdma-cni:0.3.0"
          imagePullPolicy: IfNotPresent
          resources:
            limits:
              memory: 48Mi
            requests:
              cpu: 1m
              memory: 8Mi
          args: ["--rdmactl-dir=/host/opt/cni/bin","--nri-daemon-set=$(NAMESPACE)/rdma-nri"]
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: { fieldPath: metadata.namespace }
          # Both fail if the node's copy is missing or is another program. A restart copies it again.
          livenessProbe:
            exec:
              command: ["/usr/bin/rdma","install","--check","--rdmactl-dir=/host/opt/cni/bin"]
            periodSeconds: 60
            timeoutSeconds: 20
          readinessProbe:
            exec:
              command: ["/usr/bin/rdma","install","--check","--rdmactl-dir=/host/opt/cni/bin"]
            periodSeconds: 30
            timeoutSeconds: 20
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
            - { name: presence, mountPath: /var/lib/cni/rdma-nri }
      volumes:
        - name: cni-bin
          hostPath: { path: "/opt/cni/bin", type: DirectoryOrCreate }
        - name: presence
          hostPath: { path: /var/lib/cni/rdma-nri, type: DirectoryOrCreate }
