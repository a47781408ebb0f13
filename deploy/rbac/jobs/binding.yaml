apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pivot-jobs
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pivot-jobs}
subjects:
  - {kind: ServiceAccount, name: pivot-mover, namespace: pivot}
