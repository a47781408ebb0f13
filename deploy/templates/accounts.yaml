{{- $isSource := eq .Values.role "source" }}
{{- $readers := ternary (list "pivot-reader") list $isSource }}
{{- $movers := ternary list (list "pivot-mover") (and $isSource .Values.readOnly) }}
{{- $accounts := concat $movers $readers }}
{{- range $accounts }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ . }}
  namespace: {{ quote $.Release.Namespace }}
{{- end }}

{{- $grants := list
  (list "pivot-discovery" (list "") $accounts)
  (list "pivot-fleet-reader" .Values.fleetNamespaces $accounts)
  (list "pivot-fleet-writer" .Values.fleetNamespaces $movers)
  (list "pivot-state-reader" (list .Values.stateNamespace) $readers)
  (list "pivot-state-writer" (list .Values.stateNamespace) $movers)
  (list "pivot-gitops" .Values.gitopsNamespaces $movers)
}}
{{- if not $isSource }}
  {{- $listed := dig "resources" "namespaces" dict (include "pivot.config" . | fromYaml) }}
  {{- $grants = append $grants (list "pivot-jobs" (keys $listed | sortAlpha) $movers) }}
{{- end }}
{{- range $grant := $grants }}
  {{- range $namespace := index $grant 1 }}
    {{- with index $grant 2 }}
      {{- include "pivot.binding" (dict "root" $ "role" (first $grant) "namespace" $namespace "accounts" .) }}
    {{- end }}
  {{- end }}
{{- end }}
