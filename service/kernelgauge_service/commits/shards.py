from kernelgauge.shards import describe_missing

__all__ = ["describe_missing"]
