# Both replicas export every job, and only the holder of its Lease has the latest figures. So each
# rule takes the freshest value across replicas, and an alert keeps its labels when the Lease moves.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: pivot
  namespace: pivot
  labels: {app.kubernetes.io/name: pivot}
spec:
  groups:
    - name: pivot
      rules:
        - record: job_name:pivot_job_enabled:info
          expr: |
            max by (namespace, job_name, action) (pivot_job_info)
            unless on (namespace, job_name) pivot_job_suspended == 1
        # Present while the job's latest run is a failure.
        - record: job_name:pivot_job_failing:info
          expr: |
            max by (namespace, job_name, action) (pivot_job_info)
            and on (namespace, job_name) (
              max by (namespace, job_name) (pivot_last_failure_timestamp_seconds)
              unless (
                max by (namespace, job_name) (pivot_last_success_timestamp_seconds)
                >= max by (namespace, job_name) (pivot_last_failure_timestamp_seconds)
              )
            )
        # One run may be missed, with five minutes to spare.
        - record: job_name:pivot_tolerated_age:seconds
          expr: 2 * max by (namespace, job_name) (pivot_expected_interval_seconds) + 300
        # A job that has never succeeded counts from when it was loaded.
        - record: job_name:pivot_job_overdue:info
          expr: |
            job_name:pivot_job_enabled:info
            and on (namespace, job_name) (
              time() - (
                max by (namespace, job_name) (pivot_last_success_timestamp_seconds)
                or min by (namespace, job_name) (pivot_job_loaded_timestamp_seconds)
              ) > job_name:pivot_tolerated_age:seconds
            )

        - alert: PivotFleetPausedTooLong
          expr: |
            max by (namespace, job_name) (pivot_oldest_pause_age_seconds) > 600
          labels: {severity: critical}
          annotations:
            summary: The fleet of job {{ $labels.job_name }} has been paused for over ten minutes.
            runbook: docs/alerts.md#pivotfleetpausedtoolong
        - alert: PivotMoveStuck
          expr: |
            max by (namespace, job_name) (
              (time() - pivot_run_progress_timestamp_seconds > 900)
              and ignoring (action) pivot_run_in_progress{action=~"move|failover"} == 1
              unless ignoring (phase) pivot_run_phase{phase="health"} == 1
            )
          labels: {severity: critical}
          annotations:
            summary: Job {{ $labels.job_name }} has made no progress for 15 minutes.
            runbook: docs/alerts.md#pivotmovestuck
        - alert: PivotMoveFailed
          expr: |
            job_name:pivot_job_failing:info{action=~"move|failover"}
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: Job {{ $labels.job_name }} has failed or was refused.
            runbook: docs/alerts.md#pivotmovefailed
        - alert: PivotSnapshotStale
          expr: |
            job_name:pivot_job_overdue:info{action="snapshot"}
            or (
              job_name:pivot_job_enabled:info{action="snapshot"}
              and on (namespace, job_name)
              min by (namespace, job_name) (pivot_snapshot_age_seconds) > job_name:pivot_tolerated_age:seconds
            )
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Job {{ $labels.job_name }} has no recent snapshot.
            runbook: docs/alerts.md#pivotsnapshotstale
        - alert: PivotStandbyStale
          expr: |
            job_name:pivot_job_overdue:info{action="sync"}
            or (
              job_name:pivot_job_enabled:info{action="sync"}
              and on (namespace, job_name)
              min by (namespace, job_name) (pivot_standby_lag_seconds) > job_name:pivot_tolerated_age:seconds
            )
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The standby of job {{ $labels.job_name }} is out of date.
            runbook: docs/alerts.md#pivotstandbystale
        - alert: PivotFailoverNotReady
          expr: |
            job_name:pivot_job_enabled:info
            and on (namespace, job_name) max by (namespace, job_name) (pivot_failover_ready) == 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: The standby of job {{ $labels.job_name }} could not take over.
            runbook: docs/alerts.md#pivotfailovernotready
        - alert: PivotSourceUnreachable
          expr: |
            max by (namespace, job_name) (pivot_source_reachable) == 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: The cluster that manages the fleet of job {{ $labels.job_name }} does not answer.
            runbook: docs/alerts.md#pivotsourceunreachable
        - alert: PivotNotReadyToRecover
          expr: |
            job_name:pivot_job_enabled:info
            and on (namespace, job_name) max by (namespace, job_name) (pivot_recovery_ready) == 0
          for: 1h
          labels: {severity: critical}
          annotations:
            summary: The fleet of job {{ $labels.job_name }} could not be recovered.
            runbook: docs/alerts.md#pivotnotreadytorecover
        - alert: PivotHeldBackTooLong
          expr: |
            max by (namespace, job_name) (pivot_held_back_age_seconds) > 3600
          labels: {severity: warning}
          annotations:
            summary: Part of the fleet of job {{ $labels.job_name }} has been held back for over an hour.
            runbook: docs/alerts.md#pivotheldbacktoolong
        - alert: PivotSidesDiverged
          expr: |
            max by (namespace, job_name) (pivot_diverged_objects) > 0
          labels: {severity: critical}
          annotations:
            summary: Job {{ $labels.job_name }} waits for someone to say which side's edits win.
            runbook: docs/alerts.md#pivotsidesdiverged
        - alert: PivotDrillFailed
          expr: |
            job_name:pivot_job_failing:info{action="drill"}
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: The latest drill of job {{ $labels.job_name }} has failed.
            runbook: docs/alerts.md#pivotdrillfailed
        - alert: PivotJobOverdue
          expr: |
            job_name:pivot_job_overdue:info{action!~"snapshot|sync"}
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Job {{ $labels.job_name }} has not succeeded for two of its intervals.
            runbook: docs/alerts.md#pivotjoboverdue
        - alert: PivotTwoActiveSides
          expr: |
            max by (namespace, job_name) (pivot_contested_units) > 0
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: Both clusters of job {{ $labels.job_name }} manage the same machines.
            runbook: docs/alerts.md#pivottwoactivesides
        - alert: PivotJobHasNoHolder
          expr: |
            job_name:pivot_job_enabled:info
            and on (namespace, job_name) max by (namespace, job_name) (pivot_lease_held) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: No replica holds job {{ $labels.job_name }}, so it does not run.
            runbook: docs/alerts.md#pivotjobhasnoholder
        - alert: PivotConfigRejected
          expr: |
            min by (namespace) (pivot_config_last_reload_successful) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The configuration file is bad, and the daemon would not start with it.
            runbook: docs/alerts.md#pivotconfigrejected
        - alert: PivotMetricsAbsent
          expr: |
            absent(pivot_config_last_reload_successful)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No pivot daemon is being scraped, so none of its other alerts can fire.
            runbook: docs/alerts.md#pivotmetricsabsent
