"""The numerics, on NumPy and SciPy. Nothing here knows of files, flows or the registry."""
