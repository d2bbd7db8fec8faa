"""The loops of Tree SHAP, compiled by Numba. They see a row only as bits: whether it goes left at each split."""
