"""How large a run document may be."""

BODY_BYTES = 128 * 2**20  # as sent, and again once decompressed
RESULTS = 250_000
SAMPLES = 100_000  # of one result
PARAMS = 64
ANCESTORS = 10_000
ENTRIES = 1_000  # of any other list or map
NAME_LENGTH = 1_000
TEXT_LENGTH = 65_536
LARGEST_VALUE = 1e30  # samples are stored as float32
