# Kinds of your own, for `pivot move --provider-file FILE`. docs/reference/configuration.md has every key.
version: 1
name: acme
# Finalizers that the controllers add even to paused objects.
controllerFinalizers: ["acme.example.com/*"]
kinds:
  # Part of a Cluster, with a pause of its own.
  - group: acme.example.com
    kind: LoadBalancer
    pause:
      field: spec.suspend
      value: true
    references:
      - path: spec.clusterName
        group: cluster.x-k8s.io
        kind: Cluster
        relation: joins
      - path: spec.addressPool
        group: acme.example.com
        kind: AddressPool
        first: true
      - path: spec.certificate
        kind: Secret
    ready:
      - condition: Ready
      - field: status.phase
        oneOf: [Active, Standby]
    secretFields: [spec.apiToken]
    controllerFields: [status.lastProbe]
    storedVersions:
      - field: status.certificateVersion
        of: {path: spec.certificate, kind: Secret}

  # Goes with its namespace. It hands out addresses, so only one cluster may run it.
  - group: acme.example.com
    kind: AddressPool
    root: true
    allocator: true
    pause:
      annotation: acme.example.com/paused

  # Plain data that other things may read: copied, and kept on the source.
  - group: acme.example.com
    kind: SiteProfile
    root: true
    shared: true
    controller: none
