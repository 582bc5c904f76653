"""Tells Slack and webhooks about confirmed and recovered alerts."""
