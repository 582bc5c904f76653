"""Captures what unmodified benchmark scripts measure. `supervisor.capture` is the way in.

Hooks in each of the scripts' processes (`inside`) append to a journal, which the supervisor follows. This file imports
nothing, because every such process and every pytest run loads it.
"""
