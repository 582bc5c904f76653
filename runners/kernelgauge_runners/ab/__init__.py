"""Measures two commits against each other.

    workshop ── checkout (a worktree, its build, a guard on its imports) ── side ─┐
             └─ checkout ────────────────────────────────────────────────── side ─┴─ rounds ── verdicts

`comparing.compare_commits` and `bisecting.bisect_commits` do the whole job. This file imports nothing, because every
process of a side loads it.
"""
