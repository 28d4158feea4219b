# It needs a Secret named pg2delta, with DATABASE_URL and, unless the pod has a role, the AWS_* credentials.
apiVersion: v1
kind: ConfigMap
metadata:
  name: pg2delta
data:
  pg2delta.yaml: |
    source:
      url: ${DATABASE_URL}
      slot: sales_lake
    lake: s3://my-bucket/lake
    tables:
      orders:
        table: public.orders
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: pg2delta
spec:
  schedule: "*/15 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      # Exit code 1 is worth a retry; 2 and 3 need a person.
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: { operator: In, values: [2, 3] }
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: pg2delta
              image: pg2delta:0.3.0 # push it to your registry, and name that here
              args: [sync, --config, /etc/pg2delta/pg2delta.yaml, --log-json, --json]
              envFrom:
                - secretRef: { name: pg2delta }
              resources:
                requests: { cpu: 500m, memory: 512Mi }
                limits: { memory: 1Gi }
              securityContext:
                runAsNonRoot: true
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: config, mountPath: /etc/pg2delta, readOnly: true }
                - { name: tmp, mountPath: /tmp }
          volumes:
            - name: config
              configMap: { name: pg2delta }
            - name: tmp
              emptyDir: {}
