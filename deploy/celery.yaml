# The Celery workers' side of dagster.yaml. See docs/cluster.md.
execution:
  celery:
    broker:
      env: EDGEFIRST_REDIS_URL
    backend:
      env: EDGEFIRST_REDIS_URL
    config_source:
      # A process keeps the definitions that it has loaded, so each run gets a new one and sees config edits.
      worker_max_tasks_per_child: 1
