"""SiLU-and-multiply for expert-parallel mixtures of experts."""
