"""Server-rendered pages over the service's queries."""
