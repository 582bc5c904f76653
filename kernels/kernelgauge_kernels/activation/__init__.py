"""Gated activations, with and without the expert filter."""
