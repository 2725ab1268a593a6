"""Predictions for a flare in progress, and its HF radio absorption."""
