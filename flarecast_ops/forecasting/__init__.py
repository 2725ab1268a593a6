"""Issuing, replaying and submitting forecasts."""
