"""What a server holds: its projects, and their GPUs, cards and refs."""
