"""Change point detection over a branch's runs, and the life of alerts. It needs no database.

    history    a window of each series' own observations, in lanes (lanes)
    detector   the steps in it; creep and failures find the rest
    tracker    what those findings do to the alerts (alerts, recovery)

docs/detection.md states the rules, and thresholds.py holds their numbers.
"""
