# Apply this in every cluster, once for each namespace of the fleet:
#   kubectl apply -k deploy/rbac/fleet -n fleet
# The namespace itself is left out, so that deleting these objects can never delete the fleet.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - bindings.yaml
