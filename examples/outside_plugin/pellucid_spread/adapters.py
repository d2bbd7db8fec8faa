import attrs

import pellucid
from pellucid.adapters import Tree, Trees


@attrs.frozen(eq=False, repr=False)
class ForecastAdapter(pellucid.Adapter):
    """For any model with a `forecast` method."""

    def call(self, batch):
        return self.model.forecast(batch)


@attrs.frozen(eq=False, repr=False)
class StumpsAdapter(pellucid.Adapter):
    """For a model that adds up trees of one split, which it keeps in `stumps_`.

    A stump is its column, its threshold, and the value and the number of training rows on each side.
    """

    def call(self, batch):
        return self.model.predict(batch)

    def trees(self, first=None):
        stumps = self.model.stumps_[:first]
        return Trees.of(
            [as_tree(*stump) for stump in stumps],
            base=0,
            width=self.model.n_features_in_,
            encode=None,
            raw_output=lambda batch: self.model.predict(batch, first=len(stumps)),
            link="identity",
        )


def as_tree(column, threshold, values, rows):
    """Node 0 is the root, and nodes 1 and 2 are its leaves."""
    return Tree(
        left=[1, -1, -1],
        right=[2, -1, -1],
        column=[column, 0, 0],
        threshold=[threshold, 0, 0],
        missing_left=[False] * 3,
        cover=[sum(rows), *rows],
        values=[0, *values],
    )
