"""The HTTP server: site files, health, metrics and unsubscribing."""
