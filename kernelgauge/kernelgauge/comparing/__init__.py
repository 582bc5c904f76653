"""A comparison as people and programs read it, the same from a server and from two files."""
