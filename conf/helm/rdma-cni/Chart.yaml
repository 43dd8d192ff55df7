apiVersion: v2
name: rdma-cni
description: A CNI plugin that gives each pod its own RDMA device, with its NRI plugin and its exporter
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [cni, rdma, infiniband, roce]
annotations:
  licenses: Apache-2.0
