# For a standby that has PivotJobs. `pivot config crds` writes pivot.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - pivot.yaml
