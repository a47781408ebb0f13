# Bound cluster-wide. It reads no Secret, no ConfigMap, and no Cluster, machine or host.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pivot-discovery
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # Whether the cluster runs on the fleet's own machines.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  # Whether the providers' controllers run.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
  # Whether GitOps would put back what pivot changes.
  - apiGroups: [kustomize.toolkit.fluxcd.io, helm.toolkit.fluxcd.io, argoproj.io]
    resources: [kustomizations, helmreleases, applications, applicationsets]
    verbs: [list]
  # The providers' versions, and the cluster-scoped kinds that a fleet may need.
  - apiGroups: [clusterctl.cluster.x-k8s.io]
    resources: [providers]
    verbs: [get, list, watch]
  - apiGroups: [runtime.cluster.x-k8s.io]
    resources: [extensionconfigs]
    verbs: [get, list, watch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources:
      - awsclustercontrolleridentities
      - awsclusterroleidentities
      - awsclusterstaticidentities
      - openstackclusteridentities
      - vsphereclusteridentities
      - vspheredeploymentzones
      - vspherefailuredomains
    verbs: [get, list, watch]
  # A global IP pool, and who has addresses from it.
  - apiGroups: [ipam.cluster.x-k8s.io]
    resources: [globalinclusterippools, globalinclusterprefixpools, ipaddresses, ipaddressclaims]
    verbs: [get, list, watch]
---
# Bound in each namespace of the fleet.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pivot-fleet-reader
rules:
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch]
  # Add the API groups of your other providers to this list.
  - apiGroups:
      - cluster.x-k8s.io
      - addons.cluster.x-k8s.io
      - bootstrap.cluster.x-k8s.io
      - clusterctl.cluster.x-k8s.io
      - controlplane.cluster.x-k8s.io
      - infrastructure.cluster.x-k8s.io
      - ipam.cluster.x-k8s.io
      - runtime.cluster.x-k8s.io
      - metal3.io
      - ipam.metal3.io
      - tinkerbell.org
      - bmc.tinkerbell.org
      - openstack.k-orc.cloud
      - metal.sidero.dev
      - kamaji.clastix.io
      - k0smotron.io
    resources: ["*"]
    verbs: [get, list, watch]
  # An object of any kind may have an owner in the fleet. Not `get`, which also opens pods/exec.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list]
---
# Bound in each namespace of the fleet.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pivot-fleet-writer
rules:
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [create, update, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # "*" covers /status and /finalizers. Add the API groups of your other providers to this list.
  - apiGroups:
      - cluster.x-k8s.io
      - addons.cluster.x-k8s.io
      - bootstrap.cluster.x-k8s.io
      - controlplane.cluster.x-k8s.io
      - infrastructure.cluster.x-k8s.io
      - ipam.cluster.x-k8s.io
      - metal3.io
      - ipam.metal3.io
      - tinkerbell.org
      - bmc.tinkerbell.org
      - openstack.k-orc.cloud
    resources: ["*"]
    verbs: [create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pivot-state-reader
  namespace: pivot-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list]
  # What a standby keeps as data.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pivot-state-writer
  namespace: pivot-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, update, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
# Bound in each namespace that has PivotJobs. It cannot create or delete one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pivot-jobs
rules:
  - apiGroups: [pivot.internal]
    resources: [pivotjobs, pivotruns]
    verbs: [list]
  # A job is patched for its finalizer.
  - apiGroups: [pivot.internal]
    resources: [pivotjobs, pivotjobs/status, pivotruns/status]
    verbs: [patch]
---
# Bound where pivot is to suspend Flux or Argo CD. Whoever can patch these can make them apply
# anything, so nothing binds it by default.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pivot-gitops
rules:
  - apiGroups: [kustomize.toolkit.fluxcd.io, helm.toolkit.fluxcd.io, argoproj.io]
    resources: [kustomizations, helmreleases, applications]
    verbs: [get, patch]
