"""Which runs are history, in what order, and how they become the detector's arrays."""
