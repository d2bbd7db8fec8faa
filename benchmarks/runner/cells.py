"""Figures as the manual writes them."""

import math
import numbers


def figure(value, digits=2):
    """To so many significant digits, such as 0.10, 5.3, 1,800 or 4.2e-6."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    scientific = f"{value:.{digits - 1}e}"
    mantissa, exponent = scientific.split("e")
    if int(exponent) < -3:
        return f"{mantissa}e{int(exponent)}"
    decimals = max(0, digits - 1 - int(exponent))
    return f"{float(scientific):,.{decimals}f}"


def figures(values):
    return ", ".join(map(figure, values))


def span(values):
    """The least and the most, or one figure if they round alike."""
    least, most = figure(min(values)), figure(max(values))
    return least if least == most else f"{least} to {most}"


def percent(share, decimals=0):
    return f"{share:.{decimals}%}"


def in_seconds(seconds):
    return f"{figure(seconds)} s"


def in_megabytes(megabytes):
    return f"{megabytes:,.0f} MB"


def text_of(value, digits):
    if value is None:
        return ""
    if isinstance(value, numbers.Integral):
        return f"{int(value):,}"
    if isinstance(value, numbers.Real):
        return figure(value, digits)
    return str(value)
