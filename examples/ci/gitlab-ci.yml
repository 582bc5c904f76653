# .gitlab-ci.yml. Set KERNELGAUGE_SERVER and a masked KERNELGAUGE_TOKEN among the project's CI/CD variables.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

default:
  image: registry.example.com/kernels:latest # with git, torch, Triton and kernelgauge

variables:
  GIT_DEPTH: "100" # the ancestors lead to the baseline

measure:
  tags: [gpu]
  parallel: 2
  allow_failure: true # the check says what is lacking, and lets a cell pass that fails at the base too
  script:
    # With no GPU runner, drop `tags` and `parallel`, and run: kernelgauge trigger --gpu H100 --gpu H200 --wait
    - kernelgauge run --shard auto

check:
  needs: [measure]
  script:
    # Remove --report-only once you trust the verdicts.
    - kernelgauge check --report-only --summary kernelgauge.md
  artifacts:
    when: always
    expose_as: kernelgauge
    paths: [kernelgauge.md]
