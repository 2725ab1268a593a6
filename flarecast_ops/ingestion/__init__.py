"""Writing observations from live feeds, archives and imported files."""
