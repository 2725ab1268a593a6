"""Read-only queries of the stored history, for the HTTP API and HAPI."""
