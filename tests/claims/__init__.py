"""Measures how often a verdict of the product is false, on generated cases with known truth.

A judge is a module of `judges/` with a function `judge(seed)`. It draws one case from the seed, asks the product,
and gives a `Verdict` for each claim that the result makes. The benchmark `quality/claims` runs them on many seeds.
"""
