apiVersion: v1
kind: ServiceAccount
metadata:
  name: pivot-mover
  namespace: pivot
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pivot-mover
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pivot-discovery}
subjects:
  - {kind: ServiceAccount, name: pivot-mover, namespace: pivot}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pivot-mover
  namespace: pivot-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pivot-state-writer}
subjects:
  - {kind: ServiceAccount, name: pivot-mover, namespace: pivot}
