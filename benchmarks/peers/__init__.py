"""The other side of each comparison.

Alibi and DiCE run in environments of their own, which have no Pellucid. So `alibi`, `dice`, `survey` and all that they
take from `support` import a library only where they use it, unless it is NumPy, pandas or scikit-learn.
"""
