apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pivot-gitops
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pivot-gitops}
subjects:
  - {kind: ServiceAccount, name: pivot-mover, namespace: pivot}
