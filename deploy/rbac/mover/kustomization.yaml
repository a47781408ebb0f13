# For a cluster that pivot writes to: either cluster of a move or a failover, a standby, the scratch
# cluster of a drill, or an old source that is to be fenced.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../roles
  - account.yaml
