"""Takes in run documents: whole or not at all, and once."""
