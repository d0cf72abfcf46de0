# Kafka, four producers, two workers, a server, Prometheus and Grafana. See docs/deployment.md.
name: awoe

x-service: &service
  restart: unless-stopped
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-awoe: &awoe
  <<: *service
  build: .
  depends_on:
    kafka: {condition: service_healthy}

x-producer: &producer
  <<: *awoe
  environment:
    AWOE_BOOTSTRAP_SERVERS: kafka:19092

x-worker: &worker
  <<: *awoe
  stop_grace_period: 30s
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/healthz')"]
    interval: 10s
    start_period: 3m # on an older CPU, the first start compiles the kernels

services:
  kafka:
    <<: *service
    image: apache/kafka:4.2.2 # 4.3 and 4.4.0 can lose a commit when they restart: KAFKA-20734
    ports:
      - 127.0.0.1:${KAFKA_PORT:-9092}:9092
    volumes:
      - kafka:/var/lib/kafka/data
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # Old records go by size alone. By age, a week's pause would delete input that no worker has read.
      KAFKA_LOG_RETENTION_MS: -1
      KAFKA_LOG_RETENTION_BYTES: 268435456
      KAFKA_LOG_SEGMENT_BYTES: 67108864
      # Both are written with every transaction, and only a closed segment is compacted.
      KAFKA_OFFSETS_TOPIC_SEGMENT_BYTES: 16777216
      KAFKA_TRANSACTION_STATE_LOG_SEGMENT_BYTES: 16777216
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]
      interval: 10s
      timeout: 20s
      start_period: 2m

  sea: # a sudden drift every 30 seconds
    <<: *producer
    command: produce sea --forever --records 120000 --rate 1000

  led: # each label follows its record two seconds later
    <<: *producer
    command: produce led --forever --records 120000 --rate 500 --label-delay 1000

  friedman: # the labels are numbers, come a second late, and change their rule every 30 seconds
    <<: *producer
    command: produce friedman --forever --records 60000 --rate 500 --label-delay 500

  covertype: # nothing depends on it, because its download may fail
    <<: *producer
    command: produce covertype --forever --rate 500
    restart: on-failure:3
    environment:
      AWOE_BOOTSTRAP_SERVERS: kafka:19092
      AWOE_DATA_DIR: /data
    volumes:
      - cache:/var/cache/awoe
      - ${AWOE_DATA_DIR:-data}:/data:ro

  worker:
    <<: *worker
    command: worker
    environment:
      AWOE_BOOTSTRAP_SERVERS: kafka:19092
      AWOE_TOPIC: records.sea records.led records.covertype records.friedman

  paper: # The paper's learner reads the same records of classes, and the dashboards show both.
    <<: *worker
    command: worker --group paper --learner awoe
    environment:
      AWOE_BOOTSTRAP_SERVERS: kafka:19092
      AWOE_TOPIC: records.sea records.led records.covertype
    networks:
      default:
        aliases: [worker] # the name by which Prometheus finds workers

  serve: # curl -d '{"x1": 4, "x2": 3, "x3": 1}' 'localhost:8080/predict?topic=records.sea'
    <<: *awoe
    command: serve --host 0.0.0.0 --no-token # published on loopback alone
    environment:
      AWOE_BOOTSTRAP_SERVERS: kafka:19092
    ports:
      - 127.0.0.1:${SERVE_PORT:-8080}:8080

  prometheus:
    <<: *service
    image: prom/prometheus:v3.15.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.size=512MB
    ports:
      - 127.0.0.1:${PROMETHEUS_PORT:-9090}:9090
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 5s
      start_period: 1m

  grafana: # read-only for whoever reaches the port; there is no account, so no password
    <<: *service
    image: grafana/grafana:13.2.2
    depends_on:
      prometheus: {condition: service_healthy}
    ports:
      - 127.0.0.1:${GRAFANA_PORT:-3000}:3000
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    environment:
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      # Nothing from the internet: the dashboards need only what the image holds.
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/models.json
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 5s
      start_period: 2m

volumes:
  kafka:
  prometheus:
  cache: # the Covertype download; Docker can fail if several containers fill a new volume at once
  data: # empty; stands in when AWOE_DATA_DIR is not set
