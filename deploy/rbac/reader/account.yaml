apiVersion: v1
kind: ServiceAccount
metadata:
  name: pivot-reader
  namespace: pivot
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pivot-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pivot-discovery}
subjects:
  - {kind: ServiceAccount, name: pivot-reader, namespace: pivot}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pivot-reader
  namespace: pivot-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pivot-state-reader}
subjects:
  - {kind: ServiceAccount, name: pivot-reader, namespace: pivot}
