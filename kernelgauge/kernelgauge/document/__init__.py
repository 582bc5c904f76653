"""The run document, in which runners, importers and the server exchange results. `schema` defines it."""
