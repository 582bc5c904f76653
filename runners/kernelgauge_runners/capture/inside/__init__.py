"""What runs in the scripts' own processes. It needs only the standard library, and loads no torch or Triton itself."""
