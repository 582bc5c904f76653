"""One module for each command, with a Typer `app` that `main` finds.

A command parses its flags, calls one function, and prints the result. It imports that function only when it runs, so
that `--help` is quick and a GPU host needs no server library.
"""
