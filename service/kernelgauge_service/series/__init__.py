"""Series and their history."""
