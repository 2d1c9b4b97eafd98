# MODEL_BASE_PATH=$PWD/models docker compose -f deploy/compose.yaml --profile gpu up   (or cpu)
# The images are for amd64 only.
x-server: &server
  entrypoint: tensorflow_model_server
  command:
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
  init: true
  restart: unless-stopped
  # TensorFlow Serving takes no key, and any caller can make it load another model.
  ports:
    - 127.0.0.1:8500:8500
    - 127.0.0.1:8501:8501
  volumes:
    - ${MODEL_BASE_PATH:?set it to the folder that cutline push wrote}:/models/cutline:ro
    - ../serving/rollout/config:/config:ro
  healthcheck:
    # The image has bash, and no curl.
    test:
      - CMD
      - bash
      - -c
      - >-
        exec 3<>/dev/tcp/127.0.0.1/8501 &&
        printf 'GET /v1/models/cutline HTTP/1.0\r\n\r\n' >&3 &&
        grep -q AVAILABLE <&3
    interval: 10s
    timeout: 5s
    start_period: 120s

services:
  cutline-gpu:
    <<: *server
    image: tensorflow/serving:2.21.0-gpu
    profiles: [gpu]
    environment:
      TF_FORCE_GPU_ALLOW_GROWTH: "true"
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
  cutline-cpu:
    <<: *server
    image: tensorflow/serving:2.21.0
    profiles: [cpu]
