# Generated from conf/helm by scripts/manifests. Change the chart, and not this file.
# Gives each container its pod's RDMA device files and locked memory. The runtime must have NRI enabled.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rdma-nri
  namespace: kube-system
  labels:
    app.kubernetes.io/part-of: rdma-cni
spec:
  selector:
    matchLabels:
      app: rdma-nri
  updateStrategy:
    # The old pod serves until the new one is ready, even if the new image cannot be pulled.
    rollingUpdate: { maxSurge: 100%, maxUnavailable: 0 }
  template:
    metadata:
      labels:
        app: rdma-nri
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
      hostNetwork: true # it must know the host's network namespace from a pod's
      containers:
        - name: nri
          image: "localhost/rdma-cni:0.3.0"
          imagePullPolicy: IfNotPresent
          resources:
            limits:
              memory: 64Mi
            requests:
              cpu: 50m
              memory: 16Mi
          command: [/usr/bin/rdmactl, nri]
          args:
            - --probe-socket=/run/probes/nri.sock
            - --daemon-set=$(NAMESPACE)/rdma-nri
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: { fieldPath: metadata.namespace }
          # It is ready while the runtime is connected.
          readinessProbe:
            exec:
              command: [/usr/bin/rdmactl, nri, --probe-socket=/run/probes/nri.sock, --probe=ready]
            timeoutSeconds: 10
          # It is restarted if all its reads of devices hang.
          livenessProbe:
            exec:
              command: [/usr/bin/rdmactl, nri, --probe-socket=/run/probes/nri.sock, --probe=alive]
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
            seLinuxOptions:
              type: spc_t # to use the host's directories below
          volumeMounts:
            - { name: probes, mountPath: /run/probes }
            # The directory and not the socket, which the runtime makes anew at each start.
            - { name: nri, mountPath: /var/run/nri, readOnly: true }
            # The pods' namespaces. Propagation shows new ones and lets dead ones go.
            - { name: netns, mountPath: "/var/run/netns", readOnly: true, mountPropagation: HostToContainer }
            # Where it tells the CNI plugin that it serves.
            - { name: presence, mountPath: /var/lib/cni/rdma-nri }
            # Which pod has which device.
            - { name: records, mountPath: /var/lib/cni/rdma, readOnly: true }
      volumes:
        - name: probes
          emptyDir: { medium: Memory }
        - name: nri
          hostPath: { path: "/var/run/nri", type: DirectoryOrCreate }
        - name: netns
          hostPath: { path: "/var/run/netns", type: DirectoryOrCreate }
        - name: presence
          hostPath: { path: /var/lib/cni/rdma-nri, type: DirectoryOrCreate }
        - name: records
          hostPath: { path: /var/lib/cni/rdma, type: DirectoryOrCreate }
