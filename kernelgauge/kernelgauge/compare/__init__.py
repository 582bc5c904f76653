"""One comparison of two sides, behind `compare`, the gate and their pages, the same from a server and from files.

sides          the runs of the two sides, and each series' lane and baseline
significance   whether each series moved, and on how much evidence
comparison     the verdict of each series and failed cell, which make a report
gate           whether the commit may be merged: a short policy over that report
paired         the same report from an A/B's alternating rounds, by a sequential test; bisection repeats it

Text is made last, by descriptions, text and gate_text, and is never parsed.
"""
