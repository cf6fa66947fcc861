# A Dagster instance whose sessions run on Celery workers. See docs/cluster.md.
storage:
  postgres:
    postgres_url:
      env: EDGEFIRST_POSTGRES_URL  # must start with postgresql+psycopg2://

run_launcher:
  module: dagster_celery.launcher
  class: CeleryRunLauncher
  config:
    broker:
      env: EDGEFIRST_REDIS_URL
    backend:
      env: EDGEFIRST_REDIS_URL
    default_queue: dagster

telemetry:
  enabled: false
