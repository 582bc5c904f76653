"""RMSNorm of every query and key head, in place."""
