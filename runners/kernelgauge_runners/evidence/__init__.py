"""What is recorded beside the timings: the device, the software, the card's state and each cell's kernels."""
