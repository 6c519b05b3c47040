"""Figures as plain specifications for plotly.js. Plotly's Python side is never imported."""
