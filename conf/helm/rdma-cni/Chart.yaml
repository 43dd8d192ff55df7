apiVersion: v2
name: rdma-cni
description: A CNI plugin that gives each pod its own RDMA device, with its NRI plugin, exporter and DRA driver
type: application
version: 0.3.0
appVersion: 0.3.0
# The NRI plugin's upgrade needs a DaemonSet's maxSurge. The suffix admits vendors' versions.
kubeVersion: ">=1.25.0-0"
keywords: [cni, rdma, infiniband, roce]
annotations:
  licenses: Apache-2.0
