# Built from deploy/docker/Dockerfile, and pushed to where the cluster can pull it.
image: gantry
imagePullSecrets: []

# Each replica group is a StatefulSet. Drain one with `gantry broker drain` before you take it out.
groups: [broker-a]

node:
  # In each group. SEND_OK needs two, so three go on through a restart or a lost machine.
  replicas: 3
  storage: 100Gi
  # Empty for the cluster's default.
  storageClass: ""
  resources:
    requests: {cpu: "1", memory: 2Gi}
  # A master that is told to stop hands over, and forwards sends until clients have the new route.
  # This must be well above the setting drainTimeout.
  stopSeconds: 90
  # More lines for node.conf, such as `fileReservedTime: 24`. `gantry settings` lists the keys.
  settings: {}
  nodeSelector: {}
  tolerations: []

nameserver:
  replicas: 3
  storage: 1Gi
  storageClass: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  settings: {}
  nodeSelector: {}
  tolerations: []

# Three members, which keep the records of elections.
etcd:
  # Built from deploy/docker/etcd.Dockerfile.
  image: gantry-etcd
  storage: 1Gi
  storageClass: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []

# Also serve clients without TLS, such as Go's. They still need an account.
plainClients: false

# The chart draws authorities and accounts once, keeps them in the Secret RELEASE-keys, and issues
# new certificates at each upgrade. `helm template` cannot read that Secret and draws others each
# time. So with a tool that deploys its output, apply the Secrets once yourself and set this to false.
createSecrets: true

spread:
  # No two replicas of a StatefulSet share a machine. Turn it off only for a trial.
  machines: true
  # DoNotSchedule insists on even zones, and needs machines with a zone label.
  zones: ScheduleAnyway

# For clients outside Kubernetes. Each node gets a LoadBalancer Service of its pod's name, and the
# nameservers one named RELEASE-outside.
outside:
  # Point SERVICE.domain at each of those. A node starts once its own name resolves.
  domain: ""
  # The pods' networks, such as [10.244.0.0/16]. Clients there are told the inside names.
  insideNetworks: []
  # Who may connect from outside. Empty for anyone with an account.
  sourceRanges: []
  annotations: {}

clusterDomain: cluster.local
