# Agents for one GPU model: one pod and one GPU each. They need no Service, since they make only outgoing requests.
# Set the image, repository, server and GPU model below, then:
#
#   kubectl create secret generic kernelgauge-agent --from-literal=token="$KERNELGAUGE_TOKEN"
#   kubectl apply -f deploy/kubernetes/agent.yaml
apiVersion: apps/v1
kind: StatefulSet  # so that each pod finds its clone and its builds again
metadata:
  name: kernelgauge-agent-h100
spec:
  replicas: 1
  serviceName: kernelgauge-agent-h100
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: kernelgauge-agent-h100
  template:
    metadata:
      labels:
        app: kernelgauge-agent-h100
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60  # time to give its jobs back
      securityContext:
        runAsNonRoot: true  # builds and benchmarks run as this user
        runAsUser: 10001
        fsGroup: 10001
      nodeSelector:
        nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      containers:
        - name: agent
          image: registry.example.com/kernels:latest  # with git, a compiler, torch, Triton and kernelgauge
          command: [kernelgauge, agent, --device, cuda, --ref, main]
          workingDir: /state
          env:
            - name: KERNELGAUGE_REPOSITORY
              value: https://git.example.com/team/kernels.git
            - name: KERNELGAUGE_SERVER
              value: https://kernelgauge.example.com
            - name: KERNELGAUGE_TOKEN
              valueFrom:
                secretKeyRef:
                  name: kernelgauge-agent
                  key: token
            - name: HOME
              value: /state
            - name: USER  # torch asks for a name, and this uid has none
              value: kernelgauge
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          resources:
            requests:
              cpu: "8"
              memory: 32Gi
            limits:
              memory: 32Gi
              nvidia.com/gpu: 1
          volumeMounts:
            - name: state
              mountPath: /state
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 100Gi
