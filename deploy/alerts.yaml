# A run withdraws the last results until it ends, which takes an hour at most. last_over_time bridges that, so
# that an alert does not resolve and fire again each night. "max by" drops labels that change when a pod restarts.
groups:
  - name: etcd-forensics
    rules:
      - alert: EtcdBackupBad
        expr: max by (instance) (last_over_time(etcd_forensics_backups{status="bad"}[90m])) > 0
        labels: {severity: critical}
        annotations:
          summary: A backup is damaged, or departs from the log. The check's log names it.

      - alert: EtcdBackupsDisagree
        expr: max by (instance) (last_over_time(etcd_forensics_disagreeing_backups[90m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Backups hold different histories. Run compare on the members.

      - alert: EtcdBackupUnread
        expr: max by (instance) (last_over_time(etcd_forensics_unread_backups[90m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A file could not be read, so it was not checked. The check's log says why.

      # By the newest sound backup, since none is good without a witness. The age is that at the time of the run,
      # which knows nothing of later backups.
      - alert: EtcdBackupOld
        expr: |
          last_over_time((
            max by (instance) (etcd_forensics_run_timestamp_seconds{command="backups"})
            - max by (instance) (etcd_forensics_newest_sound_backup_timestamp_seconds)
          )[90m:1m]) > 26 * 3600
        labels: {severity: critical}
        annotations:
          summary: The newest sound backup was {{ $value | humanizeDuration }} old at the last check.

      - alert: EtcdMemberBad
        expr: |
          max by (instance, command, verdict) (last_over_time(
            etcd_forensics_verdict{command!="backups", verdict=~"diverged|damaged|unrelated"}[90m]
          )) == 1
        labels: {severity: critical}
        annotations:
          summary: The verdict of {{ $labels.command }} is {{ $labels.verdict }}. The check's log says why.

      - alert: EtcdCheckInconclusive
        expr: |
          max by (instance, command) (last_over_time(etcd_forensics_verdict{verdict="inconclusive"}[90m])) == 1
          unless max by (instance, command) (last_over_time(etcd_forensics_witnesses[90m])) == 0
        labels: {severity: warning}
        annotations:
          summary: The logs do not prove the newest backup, or the members. The check's log says why.

      - alert: EtcdCheckFailed
        expr: |
          last_over_time((
            max by (instance, command) (etcd_forensics_run_exit_code) >= 0
          )[90m:1m]) > 1 != 3
        labels: {severity: critical}
        annotations:
          summary: The check could not run, and exited {{ $value }}. Its log says why.

      - alert: EtcdCheckKilled
        expr: max by (instance, command) (etcd_forensics_run_exit_code) == -1
        for: 65m
        labels: {severity: critical}
        annotations:
          summary: The check began and never ended. It may have run out of time or memory.

      # Three days, so that a host whose file is gone alerts too.
      - alert: EtcdCheckStopped
        expr: time() - max by (instance, command) (max_over_time(etcd_forensics_run_timestamp_seconds[3d])) > 26 * 3600
        labels: {severity: critical}
        annotations:
          summary: The check last ran {{ $value | humanizeDuration }} ago.

      - alert: EtcdCheckMissing
        expr: absent(etcd_forensics_run_timestamp_seconds)
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: No check reports. It has never run, or node_exporter does not read its folder.
