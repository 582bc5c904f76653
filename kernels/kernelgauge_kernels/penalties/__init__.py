"""Repetition penalties on logits."""
