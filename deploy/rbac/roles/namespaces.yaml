# The daemon and its credentials. No role here gives access to this namespace's Secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: pivot
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# The journal, the Leases, the epochs and the standby's record. Keep it when you uninstall.
apiVersion: v1
kind: Namespace
metadata:
  name: pivot-system
  # Neither Flux nor Argo CD may prune it.
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
