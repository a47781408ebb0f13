# Each check lists every alert that fires, so it also shows that no other does.
# The instances a and b are the two replicas. test_alerts.py supplies rules.yaml.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a pause ages on the holder alone, and ends
    interval: 1m
    input_series:
      - series: pivot_config_last_reload_successful{instance="a"}
        values: 1x90
      - series: pivot_oldest_pause_age_seconds{job_name="m", instance="a"}
        values: 0+60x15 0x10
      - series: pivot_oldest_pause_age_seconds{job_name="m", instance="b"}
        values: 0x25
    promql_expr_test:
      - expr: &firing count by (alertname, job_name) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="PivotFleetPausedTooLong", job_name="m"}', value: 1}
      - expr: *firing
        eval_time: 17m
        exp_samples: []

  - name: only a running move that is not waiting for health can be stuck
    interval: 1m
    input_series:
      - series: pivot_config_last_reload_successful{instance="a"}
        values: 1x90
      - series: pivot_run_in_progress{job_name="stuck", instance="a", action="move"}
        values: 1x30
      - series: pivot_run_progress_timestamp_seconds{job_name="stuck", instance="a"}
        values: 0x30
      - series: pivot_run_phase{job_name="stuck", instance="a", phase="health"}
        values: 0x30
      - series: pivot_run_in_progress{job_name="busy", instance="a", action="move"}
        values: 1x30
      - series: pivot_run_progress_timestamp_seconds{job_name="busy", instance="a"}
        values: 0+60x30
      - series: pivot_run_in_progress{job_name="busy", instance="b", action="move"}
        values: 0x30
      - series: pivot_run_progress_timestamp_seconds{job_name="busy", instance="b"}
        values: 0x30
      - series: pivot_run_in_progress{job_name="waiting", instance="a", action="move"}
        values: 1x30
      - series: pivot_run_progress_timestamp_seconds{job_name="waiting", instance="a"}
        values: 0x30
      - series: pivot_run_phase{job_name="waiting", instance="a", phase="health"}
        values: 1x30
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: []
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="PivotMoveStuck", job_name="stuck"}', value: 1}

  - name: a failure stands until either replica succeeds
    interval: 1m
    input_series:
      - series: pivot_config_last_reload_successful{instance="a"}
        values: 1x90
      - series: pivot_job_info{job_name="m", instance="a", action="move"}
        values: 1x90
      - series: pivot_job_info{job_name="m", instance="b", action="move"}
        values: 1x90
      - series: pivot_job_info{job_name="d", instance="a", action="drill"}
        values: 1x90
      - series: pivot_job_info{job_name="d", instance="b", action="drill"}
        values: 1x90
      - series: pivot_last_failure_timestamp_seconds{job_name="m", instance="a"}
        values: _x2 120x30
      - series: pivot_last_success_timestamp_seconds{job_name="m", instance="b"}
        values: _x10 600x20
      - series: pivot_last_success_timestamp_seconds{job_name="d", instance="a"}
        values: 1x30
      - series: pivot_last_failure_timestamp_seconds{job_name="d", instance="b"}
        values: _x2 120x30
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="PivotMoveFailed", job_name="m"}', value: 1}
          - {labels: '{alertname="PivotDrillFailed", job_name="d"}', value: 1}
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="PivotDrillFailed", job_name="d"}', value: 1}

  - name: snapshots that stopped, never began or have vanished, but not suspended or fresh ones
    interval: 1m
    input_series:
      - series: pivot_config_last_reload_successful{instance="a"}
        values: 1x90
      - series: pivot_job_info{job_name="stopped", instance="a", action="snapshot"}
        values: 1x90
      - series: pivot_job_info{job_name="stopped", instance="b", action="snapshot"}
        values: 1x90
      - series: pivot_expected_interval_seconds{job_name="stopped", instance="a"}
        values: 300x90
      - series: pivot_job_loaded_timestamp_seconds{job_name="stopped", instance="a"}
        values: 0x90
      - series: pivot_job_info{job_name="never", instance="a", action="snapshot"}
        values: 1x90
      - series: pivot_job_info{job_name="never", instance="b", action="snapshot"}
        values: 1x90
      - series: pivot_expected_interval_seconds{job_name="never", instance="a"}
        values: 300x90
      - series: pivot_job_loaded_timestamp_seconds{job_name="never", instance="a"}
        values: 0x90
      - series: pivot_job_info{job_name="vanished", instance="a", action="snapshot"}
        values: 1x90
      - series: pivot_job_info{job_name="vanished", instance="b", action="snapshot"}
        values: 1x90
      - series: pivot_expected_interval_seconds{job_name="vanished", instance="a"}
        values: 300x90
      - series: pivot_job_loaded_timestamp_seconds{job_name="vanished", instance="a"}
        values: 0x90
      - series: pivot_job_info{job_name="suspended", instance="a", action="snapshot"}
        values: 1x90
      - series: pivot_job_info{job_name="suspended", instance="b", action="snapshot"}
        values: 1x90
      - series: pivot_expected_interval_seconds{job_name="suspended", instance="a"}
        values: 300x90
      - series: pivot_job_loaded_timestamp_seconds{job_name="suspended", instance="a"}
        values: 0x90
      - series: pivot_job_info{job_name="fresh", instance="a", action="snapshot"}
        values: 1x90
      - series: pivot_job_info{job_name="fresh", instance="b", action="snapshot"}
        values: 1x90
      - series: pivot_expected_interval_seconds{job_name="fresh", instance="a"}
        values: 300x90
      - series: pivot_job_loaded_timestamp_seconds{job_name="fresh", instance="a"}
        values: 0x90
      - series: pivot_last_success_timestamp_seconds{job_name="stopped", instance="a"}
        values: 0x90
      - series: pivot_last_success_timestamp_seconds{job_name="vanished", instance="a"}
        values: 0+60x90
      - series: pivot_snapshot_age_seconds{job_name="vanished", instance="a"}
        values: 0+60x90
      - series: pivot_job_suspended{job_name="suspended", instance="a"}
        values: 1x90
      - series: pivot_last_success_timestamp_seconds{job_name="fresh", instance="a"}
        values: 0x90
      - series: pivot_last_success_timestamp_seconds{job_name="fresh", instance="b"}
        values: 0+60x90
      - series: pivot_snapshot_age_seconds{job_name="fresh", instance="a"}
        values: 0+60x90
      - series: pivot_snapshot_age_seconds{job_name="fresh", instance="b"}
        values: 30x90
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: []
      - expr: *firing
        eval_time: 21m
        exp_samples:
          - {labels: '{alertname="PivotSnapshotStale", job_name="stopped"}', value: 1}
          - {labels: '{alertname="PivotSnapshotStale", job_name="never"}', value: 1}
          - {labels: '{alertname="PivotSnapshotStale", job_name="vanished"}', value: 1}

  - name: a standby falls behind though its rounds succeed, and a drill stops running
    interval: 1m
    input_series:
      - series: pivot_config_last_reload_successful{instance="a"}
        values: 1x90
      - series: pivot_job_info{job_name="s", instance="a", action="sync"}
        values: 1x90
      - series: pivot_job_info{job_name="s", instance="b", action="sync"}
        values: 1x90
      - series: pivot_job_info{job_name="d", instance="a", action="drill"}
        values: 1x90
      - series: pivot_job_info{job_name="d", instance="b", action="drill"}
        values: 1x90
      - series: pivot_expected_interval_seconds{job_name="s", instance="a"}
        values: 30x90
      - series: pivot_last_success_timestamp_seconds{job_name="s", instance="a"}
        values: 0+60x90
      - series: pivot_standby_lag_seconds{job_name="s", instance="a"}
        values: 0+60x90
      - series: pivot_expected_interval_seconds{job_name="d", instance="a"}
        values: 600x90
      - series: pivot_last_success_timestamp_seconds{job_name="d", instance="a"}
        values: 0x90
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples: []
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="PivotStandbyStale", job_name="s"}', value: 1}
      - expr: *firing
        eval_time: 31m
        exp_samples:
          - {labels: '{alertname="PivotStandbyStale", job_name="s"}', value: 1}
          - {labels: '{alertname="PivotJobOverdue", job_name="d"}', value: 1}

  - name: a standby may be unready while a cluster scales
    interval: 1m
    input_series:
      - series: pivot_config_last_reload_successful{instance="a"}
        values: 1x90
      - series: pivot_job_info{job_name="s", instance="a", action="sync"}
        values: 1x90
      - series: pivot_job_info{job_name="s", instance="b", action="sync"}
        values: 1x90
      - series: pivot_failover_ready{job_name="s", instance="a"}
        values: 0x20 1 0x60
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples: []
      - expr: *firing
        eval_time: 53m
        exp_samples:
          - {labels: '{alertname="PivotFailoverNotReady", job_name="s"}', value: 1}

  - name: an old source comes back, and is fenced
    interval: 1m
    input_series:
      - series: pivot_config_last_reload_successful{instance="a"}
        values: 1x90
      - series: pivot_contested_units{job_name="s", instance="a"}
        values: 0x4 3x5 0x10
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="PivotTwoActiveSides", job_name="s"}', value: 1}
      - expr: *firing
        eval_time: 12m
        exp_samples: []

  - name: the source dies, a failover holds spares back, and the old source returns with an edit
    interval: 1m
    input_series:
      - series: pivot_config_last_reload_successful{instance="a"}
        values: 1x200
      - series: pivot_job_info{job_name="s", action="sync", instance="a"}
        values: 1x200
      - series: pivot_source_reachable{job_name="s", instance="a"}
        values: 1x4 0x9 1x190
      - series: pivot_recovery_ready{job_name="s", instance="a"}
        values: 1x14 0x99 1x90
      - series: pivot_held_back_age_seconds{job_name="s", instance="a"}
        values: 0x14 0+60x69 0x120
      - series: pivot_diverged_objects{job_name="s", instance="a"}
        values: 0x99 2x9 0x90
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: []
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="PivotSourceUnreachable", job_name="s"}', value: 1}
      - expr: *firing
        eval_time: 70m
        exp_samples: []
      - expr: *firing
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="PivotNotReadyToRecover", job_name="s"}', value: 1}
          - {labels: '{alertname="PivotHeldBackTooLong", job_name="s"}', value: 1}
      - expr: *firing
        eval_time: 105m
        exp_samples:
          - {labels: '{alertname="PivotNotReadyToRecover", job_name="s"}', value: 1}
          - {labels: '{alertname="PivotSidesDiverged", job_name="s"}', value: 1}
      - expr: *firing
        eval_time: 120m
        exp_samples: []

  - name: a Lease changes hands, and is then lost
    interval: 1m
    input_series:
      - series: pivot_config_last_reload_successful{instance="a"}
        values: 1x90
      - series: pivot_job_info{job_name="s", instance="a", action="sync"}
        values: 1x90
      - series: pivot_job_info{job_name="s", instance="b", action="sync"}
        values: 1x90
      - series: pivot_lease_held{job_name="s", instance="a"}
        values: 1x9 0x60
      - series: pivot_lease_held{job_name="s", instance="b"}
        values: 0x11 1x9 0x60
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: []
      - expr: *firing
        eval_time: 28m
        exp_samples:
          - {labels: '{alertname="PivotJobHasNoHolder", job_name="s"}', value: 1}

  - name: one replica rejects the file and dies, and then the other dies
    interval: 1m
    input_series:
      - series: pivot_config_last_reload_successful{instance="a"}
        values: 0x9 stale
      - series: pivot_config_last_reload_successful{instance="b"}
        values: 1x19 stale
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="PivotConfigRejected"}', value: 1}
      - expr: *firing
        eval_time: 19m
        exp_samples: []
      - expr: *firing
        eval_time: 26m
        exp_samples:
          - {labels: '{alertname="PivotMetricsAbsent"}', value: 1}
