"""Changes put into words. Pure functions, shared by the server and the offline commands."""
