# Spectra: all columns have one unit, so their sizes are information and are not scaled away.
model: spectra

fit:
  scaling: none
  max_components: 15
