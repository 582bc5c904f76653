"""Says why a cell got slower, from what was recorded about its kernels on both sides.

kernels    each side's kernels, and which of the base's became which of the head's
causes     what can slow one kernel down, and by how much at most
diagnosis  the causes of all kernels, ranked by how much of the slowdown each can explain
"""
