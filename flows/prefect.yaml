# Every deployment and its schedule. `flarecast-ops serve` and `prefect deploy --all` both read this.
name: flarecast-ops

# Workers run the installed package, so there is no code to fetch.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: /

definitions:
  pool: &pool
    name: flarecast

deployments:
  - name: ingest
    entrypoint: flarecast_ops.flows.service.ingest
    schedules: [{cron: "5 * * * *", timezone: UTC}]
    work_pool: *pool
  - name: hourly-update
    entrypoint: flarecast_ops.flows.service.hourly_update
    schedules: [{cron: "10 * * * *", timezone: UTC}]
    work_pool: *pool
  - name: daily-forecast
    entrypoint: flarecast_ops.flows.service.daily_forecast
    schedules: [{cron: "35 0 * * *", timezone: UTC}]
    work_pool: *pool
  - name: catch-up
    entrypoint: flarecast_ops.flows.service.catch_up
    schedules: [{cron: "20 4 * * *", timezone: UTC}]
    work_pool: *pool
  - name: retrain
    entrypoint: flarecast_ops.flows.service.retrain
    schedules: [{cron: "20 6 1 * *", timezone: UTC}]
    work_pool: *pool
  - name: clean-up
    entrypoint: flarecast_ops.flows.service.clean_up
    schedules: [{cron: "40 5 * * *", timezone: UTC}]
    work_pool: *pool
  - name: backup
    entrypoint: flarecast_ops.flows.service.backup
    schedules: [{cron: "40 3 * * *", timezone: UTC}]
    work_pool: *pool
  - name: backfill
    entrypoint: flarecast_ops.flows.backfill.backfill
    work_pool: *pool
  - name: backfill-chunk
    entrypoint: flarecast_ops.flows.backfill.backfill_chunk
    work_pool: *pool
