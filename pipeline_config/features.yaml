# Features for a downstream model, whose meaning stays put from one retrain to the next.
model: features

fit:
  min_variance: 0.8  # too few features cost a downstream model more than too many

promotion:
  keep_axes: true
