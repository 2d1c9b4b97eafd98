# Runs the protocol tests against Google's image, started as a user starts it.
name: TensorFlow Serving
on: [push, pull_request]
permissions:
  contents: read
jobs:
  protocol:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      CUTLINE_EXTRAS: test
      CUTLINE_NO_SKIPS: "1"
      MODEL_BASE_PATH: ${{ github.workspace }}/models
      COMPOSE_FILE: deploy/compose.yaml
      COMPOSE_PROFILES: cpu
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Train and publish a small model
        run: |
          ./run cutline train --dataset=shapes --model=boundary --epochs=12 --job-dir=job
          ./run cutline push --job-dir=job --model-base-path="$MODEL_BASE_PATH"
          chmod -R a+rX "$MODEL_BASE_PATH"
      - run: docker compose up --detach --wait --wait-timeout 300
      - run: ./run pytest -n 0 tests/serving/server/test_protocol.py --target localhost:8500
      - if: always()
        run: docker compose logs
