"""The server: stores runs, judges them and answers queries.

It has six layers. Each imports only those listed before it, and all may use `errors` and `paging`:

    storage    the database, its tables and its migrations
    catalog    what runs refer to: projects, settings, access, GPU models, benchmarks and commits
    runs       ingest, history, series and results
    verdicts   alerts, the analysis that raises them, comparisons and the CI gate
    actions    jobs and agents, investigations, notifications, and an admin's changes
    app        HTTP: routes, authentication and middleware

A layer never calls a later one. It writes a row that a background thread picks up: ingest queues an analysis, and the
analysis writes the alerts that get investigated and the events that get notified.
"""
