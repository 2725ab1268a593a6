"""Migrations, views and example queries, shipped as package data."""
