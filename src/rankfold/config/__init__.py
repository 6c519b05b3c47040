"""Typed settings. Nothing here imports a heavy library, so a mistake is reported at once."""
