# Apply this on the standby, for each namespace that has PivotJobs:
#   kubectl apply -k deploy/rbac/jobs -n pivot
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - binding.yaml
