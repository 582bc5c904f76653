"""Confirms and bisects alerts by having agents measure again.

`scheduling` picks the alerts, and `subject` the cells to measure. The `investigator` queues one paired A/B at a time,
and `findings` interprets each. `explanations` has what the job after the last one brings. Whoever changes an
investigation holds its project's lock.
"""
