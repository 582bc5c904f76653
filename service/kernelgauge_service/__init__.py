"""The server: stores runs, judges them and answers queries."""
