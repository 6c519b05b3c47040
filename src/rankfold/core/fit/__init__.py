"""From a table to its `Statistics`, and from those to components."""
