"""Finds the changes in a range of old commits, by measuring few of them with today's benchmarks.

    search ── asks for a commit ── the server's runs of it, or a measurer (here, or an agent) ── journal ── server

`session.Session` is the loop. The server holds the runs until it ends, then judges them, and notifies nobody.
"""
