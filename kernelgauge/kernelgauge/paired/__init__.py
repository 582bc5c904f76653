"""Judges a paired A/B and steers a bisection. Pure functions, which the runner and the server both call."""

from kernelgauge.paired.bisection import (
    Mark,
    Step,
    describe_remainder,
    halfway_effects,
    mark_commit,
    next_step,
    worst_items,
)
from kernelgauge.paired.rounds import BASE, HEAD, Judgement, MinEffect, Round, judge_rounds, overall_verdict, rounds_of

__all__ = [
    "BASE",
    "HEAD",
    "Judgement",
    "Mark",
    "MinEffect",
    "Round",
    "Step",
    "describe_remainder",
    "halfway_effects",
    "judge_rounds",
    "mark_commit",
    "next_step",
    "overall_verdict",
    "rounds_of",
    "worst_items",
]
