"""External data: HTTP clients, table readers and parsers, all of which return a `Batch`."""
