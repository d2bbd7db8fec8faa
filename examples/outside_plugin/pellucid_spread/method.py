import attrs
import numpy as np

import pellucid
from pellucid import options
from pellucid.data import Swap


@attrs.frozen(eq=False, kw_only=True)
class Spread(pellucid.TableExplainer):
    """Gives each row `draws` other values of a column, and measures how much its prediction varies."""

    draws: int = attrs.field(default=20, validator=options.whole(2))

    def explain(self, X):
        adapter, table = self.read(X)
        rows = np.arange(table.rows)
        donors = np.random.default_rng(self.seed).choice(rows, (table.rows, self.draws))

        def spread(adapter, column):
            outputs = adapter.outputs(table.mix(rows, self.draws, [Swap(column, slice(None), donors)]))
            return outputs.reshape(table.rows, self.draws, -1).std(axis=1)

        with self.running(adapter) as run:
            spreads = np.array(list(run.map(spread, range(len(table.names)))))
            return pellucid.Importance(
                info=run.info(),
                values=spreads.mean(axis=1),
                stderr=spreads.std(axis=1) / np.sqrt(table.rows),
                feature_names=table.names,
                output_names=adapter.name_outputs(spreads.shape[-1]),
                measure="spread of the prediction",
            )
