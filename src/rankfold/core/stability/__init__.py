"""Whether features keep their meaning: from sample to sample, and from version to version."""
