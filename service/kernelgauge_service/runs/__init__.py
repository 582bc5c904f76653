"""Stores runs and reads them back, without judging them.

`ingest` stores a run and adds it to the `analysis_queue`. `history` places runs on branches, `lineage` chooses those
that count for one commit, and `loading` turns them into the statistics' input. The other modules answer queries.
"""
