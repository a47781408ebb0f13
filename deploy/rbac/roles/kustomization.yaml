# The roles, which grant nothing until another folder here binds them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - roles.yaml
