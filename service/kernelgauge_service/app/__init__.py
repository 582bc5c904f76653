"""The HTTP application. It is the only layer that imports FastAPI."""
