"""Parsers for solar data formats, shared by file imports and service clients."""
