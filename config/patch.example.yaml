# Edits for `pivot move --patch FILE`. They change the copies, never the source.
version: 1
edits:
  # A merge patch sets fields and creates missing parents. null removes a field.
  - target:
      kind: Cluster
      group: cluster.x-k8s.io
      labelSelector: env in (prod,staging)
    mergePatch:
      metadata:
        labels:
          example.com/managed-from: site-b
          example.com/bootstrap: null

  # A JSON patch can reach into a list. In a path, ~1 stands for a "/" in a key.
  - target:
      kind: KubeadmConfigTemplate
      namespace: edge-*
      name: "*-workers"
    jsonPatch:
      - op: add
        path: /spec/template/spec/preKubeadmCommands/-
        value: echo site-b > /etc/site

  # stringData is encoded into a Secret's data.
  - target:
      kind: Secret
      name: registry-mirror
    mergePatch:
      stringData:
        endpoint: https://mirror.site-b.example.com
