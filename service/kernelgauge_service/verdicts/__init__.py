"""What is concluded from runs.

On a tracked branch, `analysis` turns runs into `alerts`. `compare` judges one commit against a base, and `gate` makes
a pass or a fail of that comparison. `commit_verdicts` reduces both to one word for each commit and GPU model.

The statistics are in `kernelgauge.detection` and `kernelgauge.compare`. This layer loads their input and stores
their output.
"""
