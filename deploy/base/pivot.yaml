# docs/reference/configuration.md has the keys. /etc/pivot/credentials is the Secret pivot-credentials.
listen: 0.0.0.0:9464
home: standby
clusters:
  primary: {kubeconfig: /etc/pivot/credentials/primary.kubeconfig}
  standby: {in_cluster: true}
jobs:
  standby:
    action: sync
    from: primary
    to: standby
    namespaces: [fleet]
    watch: true
  # The store's own credentials go in the Secret pivot-store, as environment variables.
  # hourly:
  #   action: snapshot
  #   from: primary
  #   namespaces: [fleet]
  #   schedule: "@hourly"
  #   store: s3://backups/fleet
  #   recipients: /etc/pivot/credentials/recipients.txt
  #   keep: 168
