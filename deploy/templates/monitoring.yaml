{{- if eq .Values.role "standby" }}
{{- if .Values.monitoring.enabled }}
{{- range list "monitoring/monitor.yaml" "monitoring/rules.yaml" }}
  {{- $object := $.Files.Get . | fromYaml }}
  {{- $_ := set $object.metadata "namespace" $.Release.Namespace }}
  {{- $_ := set $object.metadata "labels" (merge dict $.Values.monitoring.labels $object.metadata.labels) }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: pivot-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson .Values.dashboard.labels }}
data:
  pivot.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
{{- end }}
