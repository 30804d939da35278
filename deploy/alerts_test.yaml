# promtool test rules alerts_test.yaml
# Time begins at 0. Each test lists all alerts that fire, so it shows too that the others do not.
rule_files: [alerts.yaml]
evaluation_interval: 5m
tests:
  - name: healthy for two nights, with backups that are 20 hours old at each run
    interval: 5m
    input_series:
      - {series: 'etcd_forensics_run_timestamp_seconds{instance="a",command="backups"}', values: 0x287 86400x288}
      - {series: 'etcd_forensics_run_exit_code{instance="a",command="backups"}', values: 0x287 -1x11 0x276}
      - {series: 'etcd_forensics_backups{instance="a",command="backups",status="bad"}', values: 0x287 stale _x11 0x276}
      - {series: 'etcd_forensics_newest_sound_backup_timestamp_seconds{instance="a",command="backups"}', values: -72000x287 stale _x11 14400x276}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[48h])', eval_time: 48h, exp_samples: []}

  - name: without a witness, inconclusive is no alarm and age is
    interval: 5m
    input_series:
      - {series: 'etcd_forensics_run_timestamp_seconds{instance="a",command="backups"}', values: 0x2}
      - {series: 'etcd_forensics_run_exit_code{instance="a",command="backups"}', values: 3x2}
      - {series: 'etcd_forensics_verdict{instance="a",command="backups",verdict="inconclusive"}', values: 1x2}
      - {series: 'etcd_forensics_witnesses{instance="a",command="backups"}', values: 0x2}
      - {series: 'etcd_forensics_newest_sound_backup_timestamp_seconds{instance="a",command="backups",source="file"}', values: -97200x2}
    promql_expr_test:
      - expr: &firing count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="EtcdBackupOld",instance="a"}', value: 1}]
    alert_rule_test:
      - alertname: EtcdBackupOld
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: The newest sound backup was 1d 3h 0m 0s old at the last check.}

  - name: each finding has its alert
    interval: 5m
    input_series:
      - {series: 'etcd_forensics_disagreeing_backups{instance="a",command="backups"}', values: 2x2}
      - {series: 'etcd_forensics_unread_backups{instance="b",command="backups"}', values: 1x2}
      - {series: 'etcd_forensics_verdict{instance="c",command="compare",verdict="diverged"}', values: 1x2}
      - {series: 'etcd_forensics_verdict{instance="c",command="compare",verdict="damaged"}', values: 0x2}
      - {series: 'etcd_forensics_verdict{instance="d",command="compare",verdict="inconclusive"}', values: 1x2}
      - {series: 'etcd_forensics_verdict{instance="e",command="backups",verdict="inconclusive"}', values: 1x2}
      - {series: 'etcd_forensics_witnesses{instance="e",command="backups"}', values: 1x2}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="EtcdBackupsDisagree",instance="a"}', value: 1}
          - {labels: '{alertname="EtcdBackupUnread",instance="b"}', value: 1}
          - {labels: '{alertname="EtcdMemberBad",instance="c"}', value: 1}
          - {labels: '{alertname="EtcdCheckInconclusive",instance="d"}', value: 1}
          - {labels: '{alertname="EtcdCheckInconclusive",instance="e"}', value: 1}

  - name: alerts last through the next run, and end with a clean result
    interval: 5m
    input_series:
      - {series: 'etcd_forensics_run_timestamp_seconds{instance="a",command="backups"}', values: 0x1 600x14}
      - {series: 'etcd_forensics_run_exit_code{instance="a",command="backups"}', values: 1x1 -1x11 0x2}
      - {series: 'etcd_forensics_backups{instance="a",command="backups",status="bad"}', values: 1x1 stale _x11 0x2}
      - {series: 'etcd_forensics_verdict{instance="a",command="backups",verdict="damaged"}', values: 1x1 stale _x11 0x2}
      - {series: 'etcd_forensics_run_exit_code{instance="b",command="backups"}', values: 2x1 -1x11 0x2}
    promql_expr_test:
      - expr: *firing
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="EtcdBackupBad",instance="a"}', value: 1}
          - {labels: '{alertname="EtcdCheckFailed",instance="b"}', value: 1}
      - {expr: *firing, eval_time: 75m, exp_samples: []}

  - name: the tool is killed, or the script with it
    interval: 5m
    input_series:
      - {series: 'etcd_forensics_run_timestamp_seconds{instance="a",command="backups"}', values: 0x15}
      - {series: 'etcd_forensics_run_exit_code{instance="a",command="backups"}', values: 137x15}
      - {series: 'etcd_forensics_run_exit_code{instance="b",command="backups"}', values: -1x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="EtcdCheckFailed",instance="a"}', value: 1}
          - {labels: '{alertname="EtcdCheckKilled",instance="b"}', value: 1}

  - name: the timer of a stops, the file of b goes, and the exporter of c is replaced
    interval: 5m
    input_series:
      - {series: 'etcd_forensics_run_timestamp_seconds{instance="a",command="backups"}', values: 0x324}
      - {series: 'etcd_forensics_run_timestamp_seconds{instance="b",command="backups"}', values: 0x12 stale}
      - {series: 'etcd_forensics_run_timestamp_seconds{instance="c",command="backups",pod="old"}', values: 0x287 stale}
      - {series: 'etcd_forensics_run_timestamp_seconds{instance="c",command="backups",pod="new"}', values: _x288 86400x36}
    promql_expr_test:
      - {expr: *firing, eval_time: 25h, exp_samples: []}
      - expr: *firing
        eval_time: 27h
        exp_samples:
          - {labels: '{alertname="EtcdCheckStopped",instance="a"}', value: 1}
          - {labels: '{alertname="EtcdCheckStopped",instance="b"}', value: 1}

  - name: it has never run
    interval: 5m
    promql_expr_test:
      - expr: *firing
        eval_time: 65m
        exp_samples: [{labels: '{alertname="EtcdCheckMissing"}', value: 1}]
