"""Small run documents."""

import hashlib
import uuid
from datetime import datetime, timedelta, timezone

H100 = "NVIDIA H100 80GB HBM3"
H200 = "NVIDIA H200"


def sha(index):
    return hashlib.sha1(f"commit {index}".encode()).hexdigest()


def commit(index, **fields):
    """Commit number `index` of a straight line on main."""
    return {
        "sha": sha(index),
        "parents": [sha(index - 1)] if index else [],
        "branch": "main",
        "committed_at": (datetime(2026, 1, 1, tzinfo=timezone.utc) + timedelta(hours=index)).isoformat(),
        "message": f"Commit {index}",
        **fields,
    }


def result(value=10.0, **fields):
    return {
        "benchmark": "silu_and_mul",
        "params": {"batch_size": 8, "dim": 4096},
        "provider": "triton",
        "timer": "graph-cold",
        "unit": "us",
        "value": value,
        **fields,
    }


def run(index=0, results=None, gpu=H100, **fields):
    return {
        "schema": 1,
        "id": str(uuid.uuid4()),
        "commit": commit(index),
        "device": {"name": gpu, "uuid": "GPU-first"},
        "environment": {"driver": "580.178.04", "torch": "2.11.0+cu130", "triton": "3.6.0"},
        "results": [result()] if results is None else results,
        **fields,
    }
