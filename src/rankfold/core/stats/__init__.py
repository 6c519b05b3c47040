"""General statistics, which know nothing of how a model is fitted."""
