"""Three Triton kernels over the rows of a matrix."""
