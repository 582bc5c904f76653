"""A long-lived runner that takes jobs from a server.

    loop ── attempt (a thread for each job: heartbeats, the report) ── job process (fetch, build, lock a card, measure)

Only the loop and the attempts know the token, which `token_guard.py` keeps from the jobs.
"""
