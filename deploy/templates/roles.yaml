{{- $groupsOf := dict
  "metal3" (list "metal3.io" "ipam.metal3.io")
  "tinkerbell" (list "tinkerbell.org" "bmc.tinkerbell.org")
  "openstack" (list "openstack.k-orc.cloud")
  "sidero" (list "metal.sidero.dev")
  "kamaji" (list "kamaji.clastix.io")
  "k0smotron" (list "k0smotron.io")
}}
{{- $unwanted := list }}
{{- range $provider, $groups := $groupsOf }}
  {{- if not (has $provider $.Values.providers) }}
    {{- $unwanted = concat $unwanted $groups }}
  {{- end }}
{{- end }}
{{- range splitList "\n---\n" (.Files.Get "rbac/roles/roles.yaml") }}
  {{- $role := fromYaml . }}
  {{- if eq $role.kind "Role" }}
    {{- $_ := set $role.metadata "namespace" $.Values.stateNamespace }}
  {{- end }}
  {{- range $rule := $role.rules }}
    {{- if has "cluster.x-k8s.io" $rule.apiGroups }}
      {{- $groups := $rule.apiGroups }}
      {{- range $unwanted }}
        {{- $groups = without $groups . }}
      {{- end }}
      {{- $_ := set $rule "apiGroups" (concat $groups $.Values.extraApiGroups | uniq) }}
    {{- end }}
  {{- end }}
---
{{ toYaml $role }}
{{- end }}
