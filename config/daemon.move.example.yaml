# yaml-language-server: $schema=daemon.schema.json
#
# One move in a maintenance window, with a check of its plan each morning until then.

clusters:
  old: {kubeconfig: old.yaml}
  new: {kubeconfig: all.yaml, context: new}

jobs:
  rehearse:
    action: move
    from: old
    to: new
    namespaces: [fleet]
    dry_run: true
    schedule: "0 7 * * 1-5"

  evacuate:
    action: move
    from: old
    to: new
    namespaces: [fleet]
    schedule: "2035-01-06T02:00"
    time_zone: America/New_York
    # It begins, and is tried again, only until 03:00. Once begun, it is finished however late.
    start_deadline: 1h
    retries: 5
    retry_backoff: 2m
    # After this long it is rolled back, or finished if it has committed.
    timeout: 30m
    wait: 5m
    backup_to: backups
    recipients: [recipients.txt]
