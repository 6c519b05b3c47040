"""Two images for MLflow's gallery, which runs no script. They hold no text of the user's.

leather draws them in a hundredth of a second, where Matplotlib takes a third of one to import.
"""

from pathlib import Path

import leather
import numpy as np

from rankfold.core.training import Fit
from rankfold.report.figures.chart import BLUE, ORANGE, RED
from rankfold.report.figures.selection import components_shown, error_ceiling


def write_plots(fit: Fit, folder: Path) -> None:
    k, last = fit.model.n_components, components_shown(fit)
    shares = 100 * (fit.eigenvalues[:last] / fit.total_variance).clip(0, 1)
    totals = list(enumerate([0.0, *np.cumsum(shares).clip(0, 100).tolist()]))
    variance = _chart("Explained variance", "% of the variance", len(shares), 100)
    variance.add_line(totals, name="cumulative", stroke_color=ORANGE)
    variance.add_dots(list(enumerate(shares.tolist(), 1)), name="each component", fill_color=BLUE)
    variance.add_dots(totals[k : k + 1], name=f"chosen: {k}", fill_color=RED, radius=6)
    variance.to_svg(str(folder / "explained_variance.svg"))

    ceiling = error_ceiling(fit)
    errors = list(enumerate(fit.selection.error[: last + 1].clip(0, ceiling).tolist()))
    curve = _chart("Cross-validation", "held-out error", max(len(errors) - 1, k), ceiling)
    curve.add_line(errors, name="error (1 is guessing the mean)", stroke_color=BLUE)
    curve.add_line([(k, 0), (k, ceiling)], name=f"chosen: {k}", stroke_color=RED)
    curve.to_svg(str(folder / "cross_validation.svg"))


def _chart(title: str, measure: str, last: int, top: float) -> leather.Chart:
    chart = leather.Chart(title)
    chart.add_x_scale(0, last)
    chart.add_x_axis(list(range(0, last + 1, last // 10 + 1)), name="components")
    chart.add_y_scale(0, top)
    chart.add_y_axis(name=measure)
    return chart
