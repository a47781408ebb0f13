# This folder is both a Helm chart and a set of kustomizations. The templates read the roles, the
# alerts and the dashboard from the files that Kustomize applies.
apiVersion: v2
name: pivot
description: Moves a Cluster API fleet between management clusters, and keeps it recoverable.
type: application
version: 0.1.0
kubeVersion: ">=1.29.0-0"
