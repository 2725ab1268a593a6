"""One client for each upstream service."""
