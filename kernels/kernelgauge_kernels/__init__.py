"""The built-in kernels and their benchmark matrices."""
