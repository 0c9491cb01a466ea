"""Plumbing that a reader may skip. Nothing here imports a method, an audit or a command."""
