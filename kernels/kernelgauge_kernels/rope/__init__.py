"""Rotary position embedding in place, with an optional KV-cache write."""
