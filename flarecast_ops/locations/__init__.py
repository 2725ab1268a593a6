"""Named locations on Earth at which the impact on HF radio is reported."""
