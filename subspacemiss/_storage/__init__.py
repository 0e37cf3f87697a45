"""Saved files. docs/storage.md has the format."""
