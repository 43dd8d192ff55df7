image:
  # Where the image is. A published chart has this set; otherwise it is where you pushed your own build.
  repository: ""
  # The default is the chart's version.
  tag: ""
  # A digest, such as sha256:0123..., is used instead of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Where the runtime, or multus, looks for CNI plugins. It is /var/lib/cni/bin on OpenShift,
# /home/kubernetes/bin on GKE, /var/lib/rancher/k3s/data/cni on k3s, and
# /var/snap/microk8s/current/opt/cni/bin on MicroK8s.
cniBinDir: /opt/cni/bin
# Where the runtime mounts the pods' network namespaces.
netnsDir: /var/run/netns
# The dataDir of your networks, if that is not the default /var/lib/cni/rdma.
dataDir: ""

# These apply to all the DaemonSets. The image is built for x86-64 and arm64.
nodeSelector:
  kubernetes.io/os: linux
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - { key: kubernetes.io/arch, operator: In, values: [amd64, arm64] }
tolerations:
  - operator: Exists
# On how many nodes an upgrade replaces the installer, the exporter and the DRA driver at once. A node
# that is down counts for as long as it is down, so with less a few of those can stop the upgrade.
maxUnavailable: 60%
podLabels: {}
podAnnotations: {}
# The AppArmor profile of the NRI plugin and the exporter, such as {type: Unconfined}. They mount each
# pod's sysfs, which a profile can forbid. This needs Kubernetes 1.30.
appArmorProfile: {}

# The installer copies the plugin to each node, and copies it again if it is deleted or replaced.
installer:
  enabled: true
  rdmactl:
    enabled: true
    # The default is cniBinDir, which unlike /usr/local/bin is writable on every kind of node.
    directory: ""
  priorityClassName: system-node-critical
  resources:
    requests: { cpu: 1m, memory: 8Mi }
    limits: { memory: 48Mi }

# The NRI plugin gives each container its pod's device files and locked memory.
nri:
  enabled: true
  socketDir: /var/run/nri
  # Fail no container, and have no pod wait, for pods that get their devices from somebody else.
  # This also turns on --any-uverbs.
  optional: false
  # Further flags of `rdmactl nri`, such as --env=nccl.
  extraArgs: []
  priorityClassName: system-node-critical
  # It has no CPU limit, because the runtime waits only 2 seconds for each answer.
  resources:
    requests: { cpu: 50m, memory: 16Mi }
    limits: { memory: 64Mi }

# The exporter serves Prometheus metrics on each node's address.
exporter:
  enabled: true
  port: 24791
  # In shared mode, count each pod's resources. This needs the host's PID namespace and SYS_PTRACE.
  podResources: false
  # Further flags of `rdmactl metrics`, such as --exclude=mlx5_0.
  extraArgs: []
  priorityClassName: ""
  resources:
    requests: { cpu: 10m, memory: 16Mi }
    limits: { memory: 128Mi }

# The DRA driver lets the scheduler count and choose the devices. It needs Kubernetes 1.34.
dra:
  enabled: false
  # The bus IDs to publish, with * and ? as wildcards, such as ["0000:3b:*"]. Leave out those that a
  # device plugin hands out. NAME=PATTERN gives some a resourceName of their own, as each rail needs.
  devices: []
  # In shared mode, how many claims may have one device. A RoCE port has GIDs for 63 pods.
  shares: 16
  # The annotation k8s.v1.cni.cncf.io/resourceName of a network that wants a claimed device from multus.
  resourceName: rdma-cni.local/device
  # The name by which a container's resources.limits asks for a device, such as rdma-cni.local/device.
  # Before Kubernetes 1.36 it needs the feature gate DRAExtendedResource.
  extendedResourceName: ""
  # It is /var/snap/microk8s/common/var/lib/kubelet on MicroK8s.
  kubeletDir: /var/lib/kubelet
  priorityClassName: system-node-critical
  resources:
    requests: { cpu: 10m, memory: 24Mi }
    limits: { memory: 128Mi }

# These two need the Prometheus Operator. Its Prometheus may select them by their labels.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap with the dashboard, labelled for Grafana's sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
