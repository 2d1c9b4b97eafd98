# kubectl apply -f deploy/kubernetes.yaml
# Needs a volume claim, cutline-models, that holds the folder which cutline push writes.
# Only pods of this namespace with the label cutline-client: "true" can call it.
# For a CPU, drop "-gpu" from the image and the nvidia.com/gpu limit.
apiVersion: v1
kind: ConfigMap
metadata:
  name: cutline
data:
  models.config: |
    model_config_list {
      config {
        name: "cutline"
        base_path: "/models/cutline"
        model_platform: "tensorflow"
        model_version_policy { latest { num_versions: 1 } }
      }
    }
  batching.config: |
    max_batch_size { value: 32 }
    batch_timeout_micros { value: 5000 }
    max_enqueued_batches { value: 8 }
    num_batch_threads { value: 2 }
    pad_variable_length_inputs: true
  monitoring.config: |
    prometheus_config {
      enable: true
      path: "/monitoring/prometheus/metrics"
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cutline
spec:
  replicas: 1
  strategy:
    # The old pod goes first, since the new one needs its GPU. With a GPU to spare, or on CPUs,
    # swap the two numbers to update without a gap. A new model version restarts no pod.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  selector:
    matchLabels: {app: cutline}
  template:
    metadata:
      labels: {app: cutline}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8501"
        prometheus.io/path: /monitoring/prometheus/metrics
    spec:
      terminationGracePeriodSeconds: 60
      nodeSelector: {kubernetes.io/arch: amd64}  # There is no image for ARM.
      containers:
        - name: server
          image: tensorflow/serving:2.21.0-gpu
          command: [tensorflow_model_server]
          args:
            - --port=8500
            - --rest_api_port=8501
            - --model_config_file=/config/models.config
            - --enable_batching=true
            - --batching_parameters_file=/config/batching.config
            - --monitoring_config_file=/config/monitoring.config
            - --rest_api_timeout_in_ms=120000
            - --allow_version_labels_for_unavailable_models=true
            - --grpc_max_threads=384
            - --rest_api_num_threads=384
            - --enable_grpc_healthcheck_service=true
            - --enable_profiler=false
          ports:
            - {name: grpc, containerPort: 8500}
            - {name: rest, containerPort: 8501}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {nvidia.com/gpu: 1}
          # Metadata, unlike status, fails until a version is available.
          startupProbe:
            httpGet: {path: /v1/models/cutline/metadata, port: rest}
            periodSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /v1/models/cutline/metadata, port: rest}
            timeoutSeconds: 5
          livenessProbe:
            grpc: {port: 8500}  # Needs --enable_grpc_healthcheck_service.
            timeoutSeconds: 5
          # Leaves the Service time to stop sending before the server is told to stop.
          lifecycle:
            preStop:
              exec: {command: [sleep, "30"]}
          volumeMounts:
            - {name: models, mountPath: /models/cutline, readOnly: true}
            - {name: config, mountPath: /config, readOnly: true}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: cutline-models, readOnly: true}
        - name: config
          configMap: {name: cutline}
---
apiVersion: v1
kind: Service
metadata:
  name: cutline
spec:
  selector: {app: cutline}
  ports:
    - {name: grpc, port: 8500, targetPort: grpc}
    - {name: rest, port: 8501, targetPort: rest}
---
# TensorFlow Serving takes no key, and any gRPC caller can make it load another model. So it hears
# only from labelled pods, and calls nobody. The cluster's network plugin must enforce policies.
# To let Prometheus scrape it, add a rule for its pods and the port `rest`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cutline
spec:
  podSelector:
    matchLabels: {app: cutline}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {cutline-client: "true"}
      ports:
        - {port: grpc}
        - {port: rest}
