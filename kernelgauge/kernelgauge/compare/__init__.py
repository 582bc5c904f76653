"""One comparison of two sides, behind `compare`, the gate and their pages, the same from a server and from files.

significance   whether each series moved, and on how much evidence
sides          lanes, baselines and failed cells, giving a report's items
coverage       which of them were tried and have no answer
gate           a short policy over those items
text           made last, and never parsed
"""
