"""Judges runs after they arrive, and keeps the alerts up to date.

The `worker` thread hands queued runs to `judge`. That loads a `window` of history, runs the detector on it, writes each
alert's `summary`, and saves the alerts through the `store`.
"""
