# `kubectl logs rdma-test` should show one device.
apiVersion: v1
kind: Pod
metadata:
  name: rdma-test
  annotations:
    k8s.v1.cni.cncf.io/networks: rdma-net
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: test
      image: busybox:stable
      command: [sh, -c, "ls /sys/class/infiniband && exec sleep 3600"]
      securityContext:
        capabilities:
          add: [IPC_LOCK] # RDMA applications pin memory
      resources:
        limits:
          nvidia.com/rdma_vf: 1
