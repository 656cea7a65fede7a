# UNTESTED: this manifest has never been applied to a cluster.
# Set the image, the brokers and the topics, and size the memory as docs/operations.md says.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-cluster
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}  # An old pod goes once a new one is warm.
  selector:
    matchLabels: {app: stream-cluster}
  template:
    metadata:
      labels: {app: stream-cluster}
    spec:
      enableServiceLinks: false  # Their variables would begin STREAM_CLUSTER_, as settings do.
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext: {runAsNonRoot: true, fsGroup: 10001}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: stream-cluster}
      containers:
        - name: stream-cluster
          image: stream-cluster:0.2.0
          args:
            - run
            - --bootstrap-servers=kafka:9092
            - --input=embeddings
            - --output=clusters
            - --state-dir=/var/cache/stream-cluster/state
            - --metrics-host=0.0.0.0
            - --metrics-port=9464
            - --log-format=json
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: cache, mountPath: /var/cache/stream-cluster}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stream-cluster
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: stream-cluster}
