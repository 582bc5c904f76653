"""Measures two commits against each other on one card.

    CheckoutCache ─┬─ checkout (a worktree, its build, a guard on its imports) ── side ─┐
                   └─ checkout ────────────────────────────────────────────────── side ─┴─ rounds ── report

`compare.compare_commits` and `bisect.bisect_commits` do the whole job. This file imports nothing, because a side's
workers load it.
"""
