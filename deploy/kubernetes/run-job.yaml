# Measures one commit in four shards, one pod and one GPU each. Needs Kubernetes 1.33 or later.
# Set the image, repository, server and GPU model below, then:
#
#   kubectl create secret generic kernelgauge --from-literal=token="$KERNELGAUGE_TOKEN"
#   sed "s/COMMIT_SHA/$(git rev-parse HEAD)/" deploy/kubernetes/run-job.yaml | kubectl create -f -
apiVersion: batch/v1
kind: Job
metadata:
  generateName: kernelgauge-run-
spec:
  completionMode: Indexed
  completions: 4  # keep equal to KERNELGAUGE_SHARD_COUNT
  parallelism: 4
  backoffLimitPerIndex: 1
  activeDeadlineSeconds: 3600
  ttlSecondsAfterFinished: 86400
  podFailurePolicy:
    rules:
      # An evicted shard starts again without using up its retry.
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
      # Exit code 1 is a failed cell. It has been reported, and would fail again.
      - action: FailIndex
        onExitCodes:
          containerName: run
          operator: In
          values: [1]
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120  # after SIGTERM, time to send what was measured
      nodeSelector:
        nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3  # all shards on one GPU model
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      containers:
        - name: run
          image: registry.example.com/kernels:latest  # with git, torch, Triton and kernelgauge
          workingDir: /checkout
          command:
            - sh
            - -ec
            # Exit code 2 has a failed clone tried again. The clone is not shallow, so the commit's ancestry is known.
            - |
              git clone --quiet --filter=blob:none --no-checkout -- "$REPOSITORY" kernels || exit 2
              cd kernels
              git fetch --quiet -- origin "$COMMIT" && git checkout --quiet --detach FETCH_HEAD || exit 2
              exec kernelgauge run --shard auto
          env:
            - name: REPOSITORY
              value: https://git.example.com/team/kernels.git
            - name: COMMIT
              value: "COMMIT_SHA"
            - name: KERNELGAUGE_SERVER
              value: https://kernelgauge.example.com
            - name: KERNELGAUGE_TOKEN
              valueFrom:
                secretKeyRef:
                  name: kernelgauge
                  key: token
            - name: KERNELGAUGE_SHARD_COUNT
              value: "4"
            - name: KERNELGAUGE_SHARD_GROUP
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/controller-uid']
            - name: KERNELGAUGE_SPOOL
              value: /state/spool
            - name: TRITON_CACHE_DIR
              value: /state/triton
          resources:
            requests:
              cpu: "8"
              memory: 32Gi
            limits:
              memory: 32Gi
              nvidia.com/gpu: 1
          volumeMounts:
            - name: checkout
              mountPath: /checkout
            - name: state
              mountPath: /state
      volumes:
        - name: checkout
          emptyDir: {}
        # With a ReadWriteMany claim here, unsent runs and compiled kernels outlive the pod.
        - name: state
          emptyDir: {}
