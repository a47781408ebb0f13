{{- define "pivot.port" -}}
{{ regexFind "[0-9]+$" .Values.config.listen }}
{{- end }}

{{/* The daemon's file. */}}
{{- define "pivot.config" -}}
{{- $config := deepCopy .Values.config }}
{{- $_ := set $config "state_namespace" .Values.stateNamespace }}
{{- with $config.resources }}
  {{- if not (hasKey . "namespaces") }}
    {{- $grant := dict "fleet_namespaces" $.Values.fleetNamespaces }}
    {{- range $name, $named := dict "clusters" $config.clusters "stores" .stores "keys" .keys "hooks" $config.hooks }}
      {{- $_ := set $grant $name (keys (default dict $named) | sortAlpha) }}
    {{- end }}
    {{- $_ := set . "namespaces" (dict $.Release.Namespace $grant) }}
  {{- end }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{/* Takes the root, the `role`, the `namespace` ("" for all) and the `accounts`. */}}
{{- define "pivot.binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if .namespace }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ .role }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ if hasPrefix "pivot-state-" .role }}Role{{ else }}ClusterRole{{ end }}
  name: {{ .role }}
subjects:
  {{- range .accounts }}
  - {kind: ServiceAccount, name: {{ . }}, namespace: {{ quote $.root.Release.Namespace }}}
  {{- end }}
{{- end }}
