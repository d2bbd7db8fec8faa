"""The loops of Tree SHAP, compiled by Numba. They see a row only as bits: whether it goes left at each split.

The first call on a machine waits for the compiler, so the loops keep to single numbers and get their arrays from the
caller. Assigning an array or a tuple to a slice would alone take two seconds to compile.
"""
