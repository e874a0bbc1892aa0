# python3 docker/make_env.py CATALOGUE && docker compose -f docker/compose.yaml up --build
name: rulegen

x-rulegen: &rulegen
  image: rulegen:local
  # The image is built by airflow-database, and is in no registry.
  pull_policy: never
  init: true
  read_only: true
  restart: unless-stopped
  volumes:
    # Holds numba's cache.
    - home:/home/rulegen
    - workspace:/var/lib/rulegen
    - airflow-logs:/var/lib/airflow/logs
    # The directory, because a mounted file would not follow an export that replaces it.
    - type: bind
      source: ${CATALOGUE_FOLDER:?run docker/make_env.py}
      target: /catalogue
      read_only: true

x-healthcheck: &healthcheck
  interval: 30s
  timeout: 30s
  retries: 5
  start_period: 2m

x-store: &store
  RULEGEN_STORE_URL: postgresql://rulegen:${RULEGEN_DATABASE_PASSWORD:?}@postgres/rulegen

x-airflow-environment: &airflow-environment
  <<: *store
  AIRFLOW__API__BASE_URL: http://127.0.0.1:8080
  AIRFLOW__API__SECRET_KEY: ${AIRFLOW_SECRET_KEY:?}
  AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_SECRET:?}
  AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "False"
  AIRFLOW__CORE__DEFAULT_TIMEZONE: ${TIME_ZONE:-utc}
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://airflow-api:8080/execution/
  AIRFLOW__CORE__FERNET_KEY: ${AIRFLOW_FERNET_KEY:?}
  AIRFLOW__CORE__PARALLELISM: "3"
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${AIRFLOW_DATABASE_PASSWORD:?}@postgres/airflow
  AIRFLOW__SCHEDULER__ENABLE_HEALTH_CHECK: "True"
  AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME: "0.25"
  # The API server's first answer to a task takes longer than the default of 5 seconds.
  AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT: "120"
  RULEGEN_APPLY_SCHEDULE: ${APPLY_SCHEDULE:-}
  RULEGEN_BENCHMARK_SECONDS: ${BENCHMARK_SECONDS:-}
  RULEGEN_CATALOGUE: /catalogue/${CATALOGUE_NAME:?}
  RULEGEN_CONFIG: ${CONFIG_NAME:+/catalogue/${CONFIG_NAME}}
  RULEGEN_EVENTS: ${EVENTS_NAME:+/catalogue/${EVENTS_NAME}}
  RULEGEN_FIELDS: ${FIELDS_NAME:+/catalogue/${FIELDS_NAME}}
  RULEGEN_KEEP_RUNS: ${KEEP_RUNS:-}
  RULEGEN_LINKS_FORMAT: ${LINKS_FORMAT:-}
  RULEGEN_LOAD_PRODUCTS: ${LOAD_PRODUCTS:-}
  RULEGEN_NEW_PRODUCTS: ${NEW_PRODUCTS_NAME:+/catalogue/${NEW_PRODUCTS_NAME}}
  RULEGEN_REMOVE_STALE: ${REMOVE_STALE:-}
  RULEGEN_SCHEDULE: ${SCHEDULE:-}
  RULEGEN_SUGGEST: ${SUGGEST:-}
  RULEGEN_SPARK_SUBMIT: >-
    spark-submit --master spark://spark-master:7077 --driver-memory 3g --executor-memory 2g

x-airflow: &airflow
  <<: *rulegen
  environment: *airflow-environment
  depends_on: &airflow-dependencies
    postgres:
      condition: service_healthy
    airflow-database:
      condition: service_completed_successfully

services:
  postgres:
    image: postgres:15-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
      AIRFLOW_DATABASE_PASSWORD: ${AIRFLOW_DATABASE_PASSWORD:?}
      RULEGEN_DATABASE_PASSWORD: ${RULEGEN_DATABASE_PASSWORD:?}
    ports:
      - 127.0.0.1:${POSTGRES_PORT:-5432}:5432
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      # Over TCP, which opens only once databases.sql has run.
      test: [CMD, pg_isready, --host=127.0.0.1]
      interval: 5s
      retries: 20

  airflow-database:
    <<: *rulegen
    build:
      context: ..
      dockerfile: docker/Dockerfile
      # Each comes from the environment if it is set there, and otherwise from the Dockerfile.
      args: [BASE_IMAGE, TORCH_INDEX]
    command: [airflow, db, migrate]
    environment: *airflow-environment
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  airflow-api:
    <<: *airflow
    command:
      - sh
      - -ec
      - |
        file=$$AIRFLOW_HOME/simple_auth_manager_passwords.json.generated
        (umask 077 && printf '{"admin": "%s"}\n' "$$PASSWORD" > "$$file")
        exec airflow api-server
    environment:
      <<: *airflow-environment
      PASSWORD: ${AIRFLOW_PASSWORD:?}
    ports:
      - 127.0.0.1:8080:8080
    healthcheck:
      <<: *healthcheck
      test: [CMD, curl, --fail, --noproxy, "*", "http://127.0.0.1:8080/api/v2/monitor/health"]

  airflow-dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]
    healthcheck:
      <<: *healthcheck
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]

  # The tasks run here too. The API server reads their logs from the shared volume.
  airflow-scheduler:
    <<: *airflow
    command: [airflow, scheduler, --skip-serve-logs]
    healthcheck:
      <<: *healthcheck
      test: [CMD, curl, --fail, --noproxy, "*", "http://127.0.0.1:8974/health"]
    depends_on:
      <<: *airflow-dependencies
      # Tasks report to the API server, and submit jobs to the workers.
      airflow-api:
        condition: service_healthy
      spark-worker:
        condition: service_healthy

  # Whoever reaches a Spark master can run code on its workers, so it publishes no port.
  spark-master:
    <<: *rulegen
    command: [spark-class, org.apache.spark.deploy.master.Master, --host, spark-master]
    environment:
      SPARK_MASTER_WEBUI_PORT: "8090"
    volumes: []
    healthcheck:
      <<: *healthcheck
      test: [CMD, curl, --fail, --noproxy, "*", "http://spark-master:8090/json/"]

  spark-worker:
    <<: *rulegen
    command:
      - spark-class
      - org.apache.spark.deploy.worker.Worker
      - spark://spark-master:7077
    environment:
      SPARK_WORKER_CORES: "2"
      SPARK_WORKER_DIR: /tmp/spark-work
      SPARK_WORKER_OPTS: -Dspark.worker.cleanup.enabled=true
      SPARK_WORKER_WEBUI_PORT: "8091"
    deploy:
      replicas: 2
    healthcheck:
      <<: *healthcheck
      # The field masterurl is empty until the worker has registered.
      test:
        - CMD-SHELL
        - curl --fail --noproxy '*' "http://$$(hostname):8091/json/" | grep -q 'masterurl.*spark://'
    depends_on:
      spark-master:
        condition: service_healthy

  review:
    <<: *rulegen
    command:
      - sh
      - -ec
      - |
        printf %s "$$PASSWORD" | rulegen accounts add admin --password-stdin --replace
        exec rulegen review --host 0.0.0.0 --port 8000
    environment:
      <<: *store
      PASSWORD: ${REVIEW_PASSWORD:?}
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      <<: *healthcheck
      test: [CMD, curl, --fail, --noproxy, "*", "http://127.0.0.1:8000/health"]
    depends_on:
      postgres:
        condition: service_healthy

volumes:
  airflow-logs:
  home:
  postgres:
  workspace:
