# For a cluster that pivot only reads: the source of snapshots and of a sync.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../roles
  - account.yaml
