# standby: the daemon, its account and its configuration.
# source: the accounts alone, for a cluster that the daemon reaches with a kubeconfig.
role: standby

# The namespaces that hold the fleet. pivot gets rights in these and no others.
# One that is missing is created, and stays when the release is uninstalled.
fleetNamespaces: []
# Cluster API's own API groups are always granted. Choose more from: metal3, tinkerbell, openstack,
# sidero, kamaji, k0smotron.
providers: [metal3]
# The API groups of any other providers.
extraApiGroups: []
# Where pivot may suspend Flux and Argo CD objects, for `suspend_gitops`.
gitopsNamespaces: []
# With role=source: create only pivot-reader, which is enough for snapshots and syncs.
readOnly: false
# The journal, the Leases and the epochs. It stays when the release is uninstalled.
stateNamespace: pivot-system

# The rest is for role=standby.

# Build it from deploy/Containerfile.
image: ""
imagePullSecrets: []
replicas: 2
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}
nodeSelector: {}
tolerations: []

# The Secret with the kubeconfigs and keys. It is mounted at ../credentials, beside the configuration.
credentialsSecret: pivot-credentials
# An optional Secret that becomes the environment, for a store's credentials.
storeSecret: pivot-store
# For a store on a disk, or for the programs of hooks.
extraVolumes: []
extraVolumeMounts: []

# The daemon's file, as docs/reference/configuration.md describes it. The chart adds `state_namespace`.
# Unless you give `resources.namespaces`, it reads PivotJobs from the release's namespace, and
# grants them all the fleet's namespaces, clusters, stores, keys and hooks.
config:
  listen: 0.0.0.0:9464
  home: standby
  clusters:
    primary: {kubeconfig: ../credentials/primary.kubeconfig}
    standby: {in_cluster: true}
  resources:
    cluster: standby

monitoring:
  # A ServiceMonitor and the alerts. They need the Prometheus Operator.
  enabled: false
  # The labels by which your Prometheus selects them.
  labels: {}
dashboard:
  enabled: true
  # The label that Grafana's sidecar looks for.
  labels: {grafana_dashboard: "1"}
networkPolicy:
  enabled: true
  # Who may reach the HTTP port.
  from:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  # If you give rules, the daemon reaches nothing else. Allow DNS, both API servers, stores and hooks.
  egress: []
