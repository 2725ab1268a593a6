"""Training, calibration, promotion and storage of models."""
