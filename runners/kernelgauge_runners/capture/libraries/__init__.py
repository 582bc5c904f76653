"""The hooks, one file for each library."""
