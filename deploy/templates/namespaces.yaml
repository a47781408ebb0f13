{{- if has .Release.Namespace (append .Values.fleetNamespaces .Values.stateNamespace) }}
  {{- fail "Install pivot in a namespace of its own, such as -n pivot. Its account could otherwise read the daemon's credentials." }}
{{- end }}
{{- range append .Values.fleetNamespaces .Values.stateNamespace | uniq }}
{{- if not (lookup "v1" "Namespace" "" .) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote . }}
  # Deleting it would delete the fleet, or pivot's only record of who manages it.
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- end }}
{{- end }}
