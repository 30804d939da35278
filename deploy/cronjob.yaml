# Set the image, the node and the three host paths.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: etcd-forensics
  namespace: kube-system
spec:
  # Soon after the backup has ended, while the WAL still reaches back to it.
  schedule: "30 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 3600
      template:
        metadata:
          labels: {app.kubernetes.io/name: etcd-forensics}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          # Always the same node: the metrics that a run left on another would grow old, and alert.
          nodeSelector: {kubernetes.io/hostname: YOUR-NODE}
          tolerations:
            - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
          containers:
            - name: check
              image: YOUR-IMAGE
              command: [etcd-forensics-nightly, /metrics, backups, /evidence/backups, /evidence/wal]
              resources:
                requests: {cpu: 100m, memory: 256Mi}
                # The check must not starve the etcd beside it.
                limits: {cpu: "1", memory: 2Gi}
              securityContext:
                # Only their owner can read etcd's files, and Kubernetes gives capabilities to root alone.
                # If one user owns the evidence and can write the metrics, name it here and add nothing.
                runAsUser: 0
                capabilities: {drop: [ALL], add: [DAC_OVERRIDE]}
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                seccompProfile: {type: RuntimeDefault}
              volumeMounts:
                - {name: backups, mountPath: /evidence/backups, readOnly: true}
                - {name: wal, mountPath: /evidence/wal, readOnly: true}
                - {name: metrics, mountPath: /metrics}
                # Compressed backups are unpacked here.
                - {name: scratch, mountPath: /tmp}
          volumes:
            - {name: backups, hostPath: {path: /var/backups/etcd, type: Directory}}
            - {name: wal, hostPath: {path: /var/lib/etcd/member/wal, type: Directory}}
            - {name: metrics, hostPath: {path: /var/lib/prometheus/node-exporter, type: Directory}}
            - {name: scratch, emptyDir: {}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: etcd-forensics
  namespace: kube-system
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: etcd-forensics}
  policyTypes: [Ingress, Egress]
