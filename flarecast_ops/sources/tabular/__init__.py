"""Generic table reading: archives, container formats, delimited text and cell conversion.

This package has no solar knowledge. Callers identify columns through a `ColumnMatcher`.
"""
