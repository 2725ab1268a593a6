"""Point-in-time features and labels for each active region and for the full disk."""
