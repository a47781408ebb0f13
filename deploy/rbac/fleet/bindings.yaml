apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pivot-fleet-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pivot-fleet-reader}
subjects:
  - {kind: ServiceAccount, name: pivot-mover, namespace: pivot}
  - {kind: ServiceAccount, name: pivot-reader, namespace: pivot}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pivot-fleet-writer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pivot-fleet-writer}
subjects:
  - {kind: ServiceAccount, name: pivot-mover, namespace: pivot}
