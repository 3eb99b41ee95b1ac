# One attempt. The Secret of the same name holds its spec and credentials. See docs/deployment.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: jern-attempt
  labels:
    app.kubernetes.io/name: jern-runner
spec:
  # A failure is an outcome, with a receipt. Whether to try again is for whoever reads that.
  backoffLimit: 0
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        app.kubernetes.io/name: jern-runner
    spec:
      restartPolicy: Never
      # limits.grace_s, 60 unless the spec says otherwise, and 30 s to clear up.
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
      containers:
        - name: runner
          # Replace this with your registry's copy, by digest.
          image: jern-runner:python-node-native
          args: [run, --json, --spec, /run/attempt/spec.json, --out, /var/tmp/out]
          env:
            - name: JERN_LOG_FORMAT
              value: json
          envFrom:
            # The AWS_ variables of an S3 cache or evidence store, which all attempts share.
            - secretRef:
                name: jern-store
                optional: true
          securityContext:
            privileged: true
            runAsUser: 0
          resources:
            requests:
              cpu: "2"
              memory: 4Gi
              ephemeral-storage: 10Gi
            limits:
              # The default of the spec's limits.memory_mb follows this.
              memory: 4Gi
          volumeMounts:
            - name: attempt
              mountPath: /run/attempt
              readOnly: true
            - name: scratch
              mountPath: /var/tmp
      volumes:
        - name: attempt
          secret:
            secretName: jern-attempt
            defaultMode: 0400
        - name: scratch
          emptyDir: {}
