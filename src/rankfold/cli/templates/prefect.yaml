# Deploys Rankfold's flows to a Prefect server that you already run. `rankfold up` needs none of it.
#
#   prefect worker start --pool rankfold --type process
#   prefect deploy --all
#
# Workers need Rankfold installed, and this folder at the path that it has where you deploy.
name: rankfold

pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $PWD }}"

definitions:
  name: &name PROJECT  # no other project on the server may use it
  config: &config pipeline_config/default.yaml
  pool: &pool
    name: rankfold
    job_variables:
      env: {DO_NOT_TRACK: "1"}

deployments:
  - name: *name
    entrypoint: rankfold.flows.unattended.scheduled_training
    parameters: {config: *config}
    schedules: [{cron: "0 3 * * *", timezone: UTC}]
    concurrency_limit: 1
    work_pool: *pool

  - name: *name
    entrypoint: rankfold.flows.unattended.score_inbox
    parameters: {config: *config}
    schedules: [{interval: 60}]
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}
    work_pool: *pool

  # For `new_rows`, copy the entry above with rankfold.flows.unattended.score_new_rows.

  # To train when a file in the inbox has drifted, which may be a fault:
  # - name: *name
  #   entrypoint: rankfold.flows.unattended.drift_training
  #   parameters: {config: *config}
  #   triggers:
  #     - expect: [rankfold.inbox.drifted]
  #       match: {prefect.resource.id: rankfold.model.rankfold}  # ends with the model's name
  #       match_related: {prefect.resource.role: deployment, prefect.resource.name: *name}
  #       parameters: {config: *config, batch: "{{ event.payload.batch }}"}
  #   work_pool: *pool
