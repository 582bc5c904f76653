"""Copying and thinning out the database, while the server runs."""
