# Kafka, the shipping simulator, a pipeline that learns from it, Prometheus and Grafana.
# See docs/guides/deploy.md.
name: streamgrad

x-streamgrad: &streamgrad
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    KAFKA_BOOTSTRAP: kafka:19092
  volumes:
    - ./pipeline.toml:/etc/streamgrad/pipeline.toml:ro
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  depends_on:
    topic:
      condition: service_completed_successfully

x-ready: &ready
  test:
    - CMD
    - python
    - -c
    - import urllib.request; urllib.request.urlopen("http://127.0.0.1:9464/readyz")
  interval: 10s
  timeout: 5s
  start_period: 60s

services:
  kafka:
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://kafka:19092,OUTSIDE://0.0.0.0:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      # The simulator never stops. The model's own topics are exempt from this limit.
      KAFKA_LOG_RETENTION_BYTES: "134217728"
      KAFKA_LOG_SEGMENT_BYTES: "33554432"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      start_period: 120s
    restart: unless-stopped

  # One event makes the topic, without which workers refuse to start.
  topic:
    <<: *streamgrad
    command: simulate shipping -c /etc/streamgrad/pipeline.toml --events 1 --partitions 8
    restart: "no"
    depends_on:
      kafka:
        condition: service_healthy

  simulator:
    <<: *streamgrad
    command: simulate shipping -c /etc/streamgrad/pipeline.toml --events 0 --rate 1000 --shift-at 600000

  reducer:
    <<: *streamgrad
    command: reducer -c /etc/streamgrad/pipeline.toml --metrics-host 0.0.0.0 --metrics-port 9464
    healthcheck: *ready

  worker:
    <<: *streamgrad
    command: worker -c /etc/streamgrad/pipeline.toml --metrics-host 0.0.0.0 --metrics-port 9464
    healthcheck: *ready
    deploy:
      replicas: 2

  server:
    <<: *streamgrad
    command: serve -c /etc/streamgrad/pipeline.toml --host 0.0.0.0 --port 9464
    healthcheck: *ready
    ports: ["127.0.0.1:8000:9464"]

  # For a config that has a [join] table: docker compose --profile join up
  join:
    <<: *streamgrad
    command: join -c /etc/streamgrad/pipeline.toml --metrics-host 0.0.0.0 --metrics-port 9464
    healthcheck: *ready
    profiles: [join]

  scorer:
    <<: *streamgrad
    command: >-
      score -c /etc/streamgrad/pipeline.toml --from shipping --to shipping-predictions
      --metrics-host 0.0.0.0 --metrics-port 9464
    healthcheck: *ready
    profiles: [score]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.3.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the Grafana user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/convergence.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

volumes:
  kafka:
  prometheus:
  grafana:
