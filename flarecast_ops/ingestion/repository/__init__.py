"""SQL for feeds, imports, the import journal and forecast rows."""
