"""Correct digits on NIST's regression sets, beside scikit-learn, statsmodels and NumPy.

Argument: the folder of NIST's ``.dat`` files; ../shared/data/nist by default. The peers are given
raw powers, as their users would give them.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import gramian as gm

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))

from exact import NIST, digits, exact_fit, read_nist, stderrs, values  # noqa: E402


def scores(case, degree):
    """For each side, the fewest correct digits in a coefficient, and then in a standard error."""
    X, y, intercept = case.X, case.y, case.fit_intercept
    powers = X ** np.arange(1, degree + 1) if degree else X
    design = sm.add_constant(powers) if intercept else powers
    ours = gm.polyfit(X, y, degree) if degree else gm.ols(X, y, fit_intercept=intercept)
    with warnings.catch_warnings(action="ignore"):
        scikit = LinearRegression(fit_intercept=intercept).fit(powers, y)
        stats = sm.OLS(y, design).fit(method="qr")
        their_errors = stats.bse
    terms = (lambda x: [x**k for k in range(1, degree + 1)]) if degree else None
    coefficients = {
        "gramian": values(ours, intercept),
        "ceiling": exact_fit(X, y, None, intercept, terms)[0],
        "sklearn": np.append(scikit.intercept_, scikit.coef_)[1 - intercept :],
        "statsmodels": stats.params,
        "np.lstsq": np.linalg.lstsq(design, y)[0],
    }
    errors = {"se: gramian": stderrs(gm.infer(ours, X, y), intercept), "se: statsm.": their_errors}
    return {name: f"{digits(found, case.values):.1f}" for name, found in coefficients.items()} | {
        name: f"{digits(found, case.stderr):.1f}" if case.noise_std else "-"
        for name, found in errors.items()
    }


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "the fit is perfect", gm.FitWarning)
    folder = Path(sys.argv[1]) if sys.argv[1:] else ROOT.parent / "shared" / "data" / "nist"
    if not folder.is_dir():
        sys.exit(f"{folder} is not a folder: pass the one that holds NIST's .dat files")
    rows = {name: scores(read_nist(folder / f"{name}.dat"), NIST[name]) for name in NIST}
    print("\nFewest correct digits. The ceiling is the exact fit to x and y rounded to float64.")
    for name, cells in [
        ("", rows["Norris"]),
        *((name, row.values()) for name, row in rows.items()),
    ]:
        print(f"{name:10}", *(f"{cell:>12}" for cell in cells))
