"""Reads other tools' result files. `files.read_file` is the way in; each format has a module of its own."""
