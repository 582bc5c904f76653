"""Gated activations and squared ReLU."""
