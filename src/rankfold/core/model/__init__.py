"""Everything needed to apply a fitted model.

This folder is copied into each registered model, which must load without Rankfold. So it imports
only itself (relatively), NumPy, SciPy and pandas, and reports bad input as plain `ValueError`.
"""
