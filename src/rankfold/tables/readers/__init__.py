"""One reader for each format. `reading` is the way in."""
