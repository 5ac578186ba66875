# Deployments for Prefect work pools: see docs/operations.md.
# The worker's machine needs warpboard, the GPUs, the keys and the sweep file.
name: warpboard

build: null
push: null
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $PWD }}"

deployments:
  - name: nightly
    description: Plays the cells of sweep.yaml that are new or changed.
    entrypoint: warpboard.flows.deployment.deployed_sweep
    parameters:
      sweep: sweep.yaml
      home: results
      only_new: true
    schedules:
      - cron: "0 3 * * *"
        timezone: UTC
    work_pool:
      name: warpboard
