# Values for a cluster whose pods get their RDMA devices from somebody else: the Go plugin, dranet or
# a device plugin. Only the NRI plugin and the exporter run. No device moves, and no pod waits for them.
installer:
  enabled: false
nri:
  optional: true
