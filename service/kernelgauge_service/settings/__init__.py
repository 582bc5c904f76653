"""What an admin decides about a project."""
