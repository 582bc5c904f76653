"""A long-lived runner that takes jobs from a server.

    loop ── attempt (a thread: heartbeats, the answer) ── job process (fetch, build, lock a card, measure)

Only the first two know the token.
"""
