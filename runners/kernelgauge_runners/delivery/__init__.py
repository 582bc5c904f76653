"""Gets results to where they are wanted: files, the spool, a server and GitHub."""
