"""The queue of work for agents. Whoever changes a job holds its project's lock."""
