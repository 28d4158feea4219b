# A first load in eight parts, with the ConfigMap and the Secret of cronjob.yaml. The next sync commits it.
apiVersion: batch/v1
kind: Job
metadata:
  name: pg2delta-first-load
spec:
  completionMode: Indexed
  completions: 8 # as --parts below
  parallelism: 4 # each pod opens up to source.connections
  backoffLimitPerIndex: 3
  # Exit code 1 is worth a retry; 2 and 3 need a person.
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes: { operator: In, values: [2, 3] }
  template:
    spec:
      restartPolicy: Never
      initContainers:
        # The first pod makes the slot and cuts the tables. The others wait for it, and find that done.
        - name: cut
          image: pg2delta:0.3.0
          args: [stage, --parts, "8", --config, /etc/pg2delta/pg2delta.yaml, --log-json, --json]
          envFrom:
            - secretRef: { name: pg2delta }
          securityContext: &restricted
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts: &mounts
            - { name: config, mountPath: /etc/pg2delta, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      containers:
        - name: part
          image: pg2delta:0.3.0
          args: [stage, --part, $(PART), --config, /etc/pg2delta/pg2delta.yaml, --log-json, --json]
          env:
            - name: PART
              valueFrom:
                fieldRef: { fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']" }
          envFrom:
            - secretRef: { name: pg2delta }
          resources:
            requests: { cpu: "3", memory: 512Mi }
            limits: { memory: 1Gi }
          securityContext: *restricted
          volumeMounts: *mounts
      volumes:
        - name: config
          configMap: { name: pg2delta }
        - name: tmp
          emptyDir: {}
