# A pod with 8 GPUs, and beside each a device of its rail. See docs/guides/dra.md, which has the chart's values.
#
# Keep the order of the requests, and the last constraint. Without them, a node that almost fits keeps the
# whole cluster's scheduler busy for 10 seconds.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: eight-rails
spec:
  spec:
    devices:
      requests:
        - name: rail0
          exactly:
            deviceClassName: rdma-cni.local
            selectors: [cel: { expression: 'device.attributes["k8s.cni.cncf.io"].resourceName == "rdma-cni.local/rail0"' }]
        - { name: gpu0, exactly: { deviceClassName: gpu.nvidia.com } }
        - name: rail1
          exactly:
            deviceClassName: rdma-cni.local
            selectors: [cel: { expression: 'device.attributes["k8s.cni.cncf.io"].resourceName == "rdma-cni.local/rail1"' }]
        - { name: gpu1, exactly: { deviceClassName: gpu.nvidia.com } }
        - name: rail2
          exactly:
            deviceClassName: rdma-cni.local
            selectors: [cel: { expression: 'device.attributes["k8s.cni.cncf.io"].resourceName == "rdma-cni.local/rail2"' }]
        - { name: gpu2, exactly: { deviceClassName: gpu.nvidia.com } }
        - name: rail3
          exactly:
            deviceClassName: rdma-cni.local
            selectors: [cel: { expression: 'device.attributes["k8s.cni.cncf.io"].resourceName == "rdma-cni.local/rail3"' }]
        - { name: gpu3, exactly: { deviceClassName: gpu.nvidia.com } }
        - name: rail4
          exactly:
            deviceClassName: rdma-cni.local
            selectors: [cel: { expression: 'device.attributes["k8s.cni.cncf.io"].resourceName == "rdma-cni.local/rail4"' }]
        - { name: gpu4, exactly: { deviceClassName: gpu.nvidia.com } }
        - name: rail5
          exactly:
            deviceClassName: rdma-cni.local
            selectors: [cel: { expression: 'device.attributes["k8s.cni.cncf.io"].resourceName == "rdma-cni.local/rail5"' }]
        - { name: gpu5, exactly: { deviceClassName: gpu.nvidia.com } }
        - name: rail6
          exactly:
            deviceClassName: rdma-cni.local
            selectors: [cel: { expression: 'device.attributes["k8s.cni.cncf.io"].resourceName == "rdma-cni.local/rail6"' }]
        - { name: gpu6, exactly: { deviceClassName: gpu.nvidia.com } }
        - name: rail7
          exactly:
            deviceClassName: rdma-cni.local
            selectors: [cel: { expression: 'device.attributes["k8s.cni.cncf.io"].resourceName == "rdma-cni.local/rail7"' }]
        - { name: gpu7, exactly: { deviceClassName: gpu.nvidia.com } }
      constraints:
        - { requests: [rail0, gpu0], matchAttribute: resource.kubernetes.io/pcieRoot }
        - { requests: [rail1, gpu1], matchAttribute: resource.kubernetes.io/pcieRoot }
        - { requests: [rail2, gpu2], matchAttribute: resource.kubernetes.io/pcieRoot }
        - { requests: [rail3, gpu3], matchAttribute: resource.kubernetes.io/pcieRoot }
        - { requests: [rail4, gpu4], matchAttribute: resource.kubernetes.io/pcieRoot }
        - { requests: [rail5, gpu5], matchAttribute: resource.kubernetes.io/pcieRoot }
        - { requests: [rail6, gpu6], matchAttribute: resource.kubernetes.io/pcieRoot }
        - { requests: [rail7, gpu7], matchAttribute: resource.kubernetes.io/pcieRoot }
        - { requests: [rail0, rail1, rail2, rail3, rail4, rail5, rail6, rail7], matchAttribute: rdma-cni.local/share }
---
apiVersion: v1
kind: Pod
metadata:
  name: trainer
  # For an interface on each rail:
  # annotations:
  #   k8s.v1.cni.cncf.io/networks: rail0, rail1, rail2, rail3, rail4, rail5, rail6, rail7
spec:
  resourceClaims:
    - { name: devices, resourceClaimTemplateName: eight-rails }
  containers:
    - name: main
      image: busybox:stable
      command: [sh, -c, "echo $RDMA_DEVICES; ls /dev/infiniband; sleep 3600"]
      resources:
        claims: [{ name: devices }]
