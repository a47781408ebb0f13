# yaml-language-server: $schema=daemon.schema.json
#
# Keeps a standby of one fleet, stores snapshots of it, and rehearses both ways of recovering.
# Try it with `pivot config check --config FILE`. docs/reference/configuration.md lists every key.
# Relative paths start at this file.

listen: 127.0.0.1:9464
time_zone: Europe/Berlin

clusters:
  primary: {kubeconfig: primary.yaml}
  # In a pod on the standby, write {in_cluster: true}.
  standby: {kubeconfig: standby.yaml}

# Jobs with no target keep their Lease and state here. Pick the cluster that should survive.
home: standby

jobs:
  # Follows each change. After a failover it turns round, and fences a primary that comes back.
  standby:
    action: sync
    from: primary
    to: standby
    namespaces: [fleet]
    watch: true

  backup:
    action: snapshot
    from: primary
    namespaces: [fleet]
    schedule: every 15m
    store: snapshots  # or s3://BUCKET/PREFIX
    recipients: [recipients.txt]
    keep_for: 7d  # `keep: N` limits the count too, and a snapshot goes at whichever comes first

  # With no `to`, the newest snapshot is restored into a sandbox on loopback.
  drill:
    action: drill
    schedule: "@weekly"
    store: snapshots
    identities: [key.txt]
    timeout: 20m

  # On the first Saturday of each quarter, the fleet changes hands.
  exercise:
    action: failover
    from: primary
    to: standby
    namespaces: [fleet]
    alternate: true
    schedule: "0 6 * 1,4,7,10 6#1"
    start_deadline: 30m
    timeout: 15m
    wait_healthy: 10m
    suspend: true  # until it has been tried with `pivot run exercise`
