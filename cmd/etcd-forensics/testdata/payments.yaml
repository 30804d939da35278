# A namespace with one object for each way in which a manifest must differ from what was stored.
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: payments, labels: {team: "yes"}}}
- apiVersion: v1
  kind: Secret
  metadata: {name: database, namespace: payments}
  stringData: {password: CANARY-7f3a9c, note: "two\nlines"}
- apiVersion: v1
  kind: ConfigMap
  metadata: {name: settings, namespace: payments}
  data: {octal: "0755", flag: "off", empty: "", "null": "null", odd: "del \x7f, escape \e, \U0001F600, trailing \n\n", version: "1"}
  binaryData: {blob: AP8A/w==}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: runner, namespace: payments}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata: {name: reader, namespace: payments}
  rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {name: reader, namespace: payments}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
  subjects: [{kind: ServiceAccount, name: runner, namespace: payments}]
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, namespace: payments}
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
- apiVersion: v1
  kind: Service
  metadata: {name: api, namespace: payments}
  spec:
    type: NodePort
    selector: {app: api}
    ports: [{name: chosen, port: 80, targetPort: http, nodePort: 30080}, {name: any, port: 81}]
- apiVersion: v1
  kind: Service
  metadata: {name: external, namespace: payments}
  spec: {clusterIP: None, ports: [{port: 5432}]}
- apiVersion: v1
  kind: Endpoints
  metadata: {name: external, namespace: payments}
  subsets: [{addresses: [{ip: 192.0.2.7}], ports: [{port: 5432}]}]
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: api, namespace: payments}
  spec:
    replicas: 2
    selector: {matchLabels: {app: api}}
    template:
      metadata: {labels: {app: api}}
      spec:
        securityContext: {runAsUser: 0}
        automountServiceAccountToken: false
        volumes: [{name: scratch, emptyDir: {}}]
        containers:
        - name: api
          image: example.com/api:1
          ports: [{name: http, containerPort: 8080}]
          resources: {limits: {cpu: 500m, memory: 1Gi}}
          readinessProbe: {httpGet: {port: http}}
          livenessProbe: {grpc: {port: 9000}}
          envFrom: [{secretRef: {name: database}}]
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: ledger, namespace: payments}
  spec:
    replicas: 0
    serviceName: external
    selector: {matchLabels: {app: ledger}}
    template: {metadata: {labels: {app: ledger}}, spec: {containers: [{name: ledger, image: example.com/ledger:1}]}}
    volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
- apiVersion: batch/v1
  kind: Job
  metadata: {name: migrate, namespace: payments}
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: migrate, image: example.com/migrate:1}]}}}
- apiVersion: batch/v1
  kind: CronJob
  metadata: {name: report, namespace: payments}
  spec:
    schedule: 0 0 30 2 *
    jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: report, image: example.com/report:1}]}}}}
- apiVersion: v1
  kind: Pod
  metadata: {name: debug, namespace: payments}
  spec: {serviceAccountName: runner, containers: [{name: shell, image: example.com/shell:1}]}
- apiVersion: networking.k8s.io/v1
  kind: Ingress
  metadata: {name: api, namespace: payments}
  spec: {rules: [{host: pay.example.com, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: api, port: {number: 80}}}}]}}]}
- apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata: {name: deny, namespace: payments}
  spec: {podSelector: {}, policyTypes: [Ingress], ingress: [{from: [{namespaceSelector: {}}]}]}
- apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  metadata: {name: ledger, namespace: payments}
  spec: {scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: ledger}, maxReplicas: 3}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: api, namespace: payments}
  spec: {maxUnavailable: 0, selector: {matchLabels: {app: api}}}
- apiVersion: example.com/v1
  kind: Widget
  metadata: {name: blue, namespace: payments}
  spec: {large: 9007199254740993, ratio: 0.5, list: [], nested: {"on": "no"}}
