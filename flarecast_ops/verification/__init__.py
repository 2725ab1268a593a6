"""Forecast verification: scores with confidence intervals, paired comparisons and reports."""
