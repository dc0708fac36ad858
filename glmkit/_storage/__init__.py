"""Saves and loads models. docs/saving.md specifies the format, which every later release must read."""
