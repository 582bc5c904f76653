"""One module for each page: it asks the service, builds figures and renders a template."""
