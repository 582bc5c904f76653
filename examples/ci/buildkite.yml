# .buildkite/pipeline.yml. The agents have kernelgauge installed, and their environment hook exports
# KERNELGAUGE_SERVER and KERNELGAUGE_TOKEN. With GITHUB_TOKEN and GITHUB_REPOSITORY too, the check reports to GitHub.
steps:
  - label: Measure
    key: measure
    agents:
      queue: gpu
    parallelism: 2
    soft_fail: true # the check says what is lacking, and lets a cell pass that fails at the base too
    # With no GPU agent, drop `agents` and `parallelism`, and run: kernelgauge trigger --gpu H100 --gpu H200 --wait
    command: kernelgauge run --shard auto

  - label: Check
    depends_on: measure
    allow_dependency_failure: true
    # Remove --report-only once you trust the verdicts.
    command: |
      status=0
      rm -f kernelgauge.md
      kernelgauge check --report-only --summary kernelgauge.md || status=$$?
      buildkite-agent annotate --context kernelgauge < kernelgauge.md
      exit $$status
