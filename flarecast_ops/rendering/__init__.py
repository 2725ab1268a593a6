"""Templates, charts and text formatting."""
