"""Prefect flows, which schedule and retry the service's jobs."""
