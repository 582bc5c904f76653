"""The peer of scale.py: what a team would write first, a row for each result with its samples as JSON."""

from __future__ import annotations

import gzip
import json
import statistics

from sqlalchemy import Column, Double, Index, MetaData, Table, Text, insert, select

from kernelgauge_service.storage.database import Database

_results = Table(
    "plain_results",
    MetaData(),
    Column("sha", Text, primary_key=True),
    Column("series", Text, primary_key=True),
    Column("value", Double),
    Column("samples", Text),
    Index("plain_results_by_series", "series"),
)


class PlainTable:
    def __init__(self, database: Database) -> None:
        self._database = database
        with database.write() as connection:
            _results.create(connection)

    def close(self) -> None:
        with self._database.write() as connection:
            _results.drop(connection)

    def store(self, body: bytes) -> None:
        document = json.loads(gzip.decompress(body))
        rows = [
            {
                "sha": document["commit"]["sha"],
                "series": json.dumps([result["benchmark"], result["params"], result["provider"]], sort_keys=True),
                "value": statistics.median(result["samples"]),
                "samples": json.dumps(result["samples"]),
            }
            for result in document["results"]
            if "samples" in result
        ]
        with self._database.write() as connection:
            connection.execute(insert(_results), rows)

    def compare(self, base_sha: str, head_sha: str) -> None:
        base, head = _results.alias(), _results.alias()
        ratio = head.c.value / base.c.value
        query = select(head.c.series, ratio).join(base, base.c.series == head.c.series).order_by(ratio.desc())
        with self._database.read() as connection:
            connection.execute(query.where(base.c.sha == base_sha, head.c.sha == head_sha)).all()
