"""What runs in the fork server and its workers. Their interpreter need only have torch, NumPy, pydantic and pynvml."""
