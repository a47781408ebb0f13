# Apply this to the standby: the daemon must outlive the site that it protects.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../rbac/mover
  - daemon.yaml
labels:
  - pairs: {app.kubernetes.io/name: pivot}
configMapGenerator:
  - name: pivot-config
    namespace: pivot
    files: [pivot.yaml]
    # The daemon reloads a changed file, and keeps the old one if the new one is bad.
    options: {disableNameSuffixHash: true}
