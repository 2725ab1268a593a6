"""Subscribers, alerts, bulletins and their delivery."""
