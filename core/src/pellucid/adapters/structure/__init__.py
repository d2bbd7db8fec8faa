"""A model's structure: sums of trees and of linear terms, joined by weighted sums and by links.

A calibrated booster, for instance, is a mean of links, each of which has one sum of trees inside.
"""

from pellucid.adapters.structure.links import Elementwise, Exponential, Sigmoid, Softmax, secants
from pellucid.adapters.structure.parts import Linear, Link, Origin, Part, Sum, Term, of_trees

__all__ = [
    "Elementwise",
    "Exponential",
    "Linear",
    "Link",
    "Origin",
    "Part",
    "Sigmoid",
    "Softmax",
    "Sum",
    "Term",
    "of_trees",
    "secants",
]
