name: containers

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  testcontainers:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      STREAMGRAD_TEST_BROKER: testcontainers
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends prometheus kcat
      - run: make test

  compose:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    defaults:
      run:
        working-directory: deploy
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - name: Choose a password for Grafana
        run: echo "GRAFANA_PASSWORD=$(openssl rand -hex 16)" >> "$GITHUB_ENV"
      - run: docker compose up --build --detach --wait --scale worker=3
      - name: Prometheus sees three workers learn
        run: |
          holds() {
            curl -sf http://127.0.0.1:9090/api/v1/query --data-urlencode "query=$1" |
              jq -e '.data.result | length > 0'
          }
          export -f holds
          for query in \
            'sum(streamgrad_ready{role="worker"}) == 3' \
            'streamgrad_events_total{outcome="learned"} > 20000' \
            'streamgrad_normalized_entropy < 0.95'; do
            QUERY=$query timeout 300 bash -o pipefail -c "until holds \"\$QUERY\"; do sleep 5; done"
          done
      - name: Grafana has both dashboards, and reaches Prometheus
        run: |
          for path in dashboards/uid/streamgrad-convergence dashboards/uid/streamgrad-pipeline \
            datasources/uid/prometheus/health; do
            curl -sSf -o /dev/null --retry 10 --retry-all-errors \
              -u "admin:$GRAFANA_PASSWORD" "http://127.0.0.1:3000/api/$path"
          done
      - name: No container had to compile
        run: |
          docker compose logs > "$RUNNER_TEMP/logs"
          if grep "Compiling kernels" "$RUNNER_TEMP/logs"; then exit 1; fi
      - if: failure()
        run: docker compose logs --tail 200
      - if: always()
        run: docker compose down --volumes
