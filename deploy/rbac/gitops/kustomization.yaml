# Apply this in both clusters, for each namespace whose Flux or Argo CD objects pivot may suspend:
#   kubectl apply -k deploy/rbac/gitops -n flux-system
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - binding.yaml
