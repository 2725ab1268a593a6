"""Scheduled jobs, the flux monitor and the process supervisor."""
