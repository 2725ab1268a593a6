"""The service on simulated observations."""
