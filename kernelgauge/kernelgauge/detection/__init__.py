"""Change point detection over a branch's runs, and the life of alerts. It needs no database.

    history    cuts a window of each series' own observations out of the runs, which lanes has sorted by environment
    detector   finds the steps in the window, and creep finds slow drifts
    findings   adds the failed cells, and leaves out reverts
    tracker    opens, revises and closes the alerts; matching and recovery help it

docs/detection.md states the rules, and thresholds.py holds their numbers.
"""
