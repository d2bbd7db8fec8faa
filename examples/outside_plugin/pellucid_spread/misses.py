import attrs
import numpy as np

import pellucid
from pellucid import plots
from pellucid.data import as_array


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Misses(pellucid.ResultByRow):
    """How far each row's prediction lies from its true value."""

    by_row = ("errors",)

    errors: np.ndarray

    def headline(self):
        return f"The model misses by {np.abs(self.errors).mean():.3g} on average"

    def frame_columns(self):
        return {"row": list(range(len(self.errors))), "error": self.errors.tolist()}

    def plot(self, ax=None):
        figure, (ax,) = plots.panels(1, columns=1, size=(5, 3), ax=ax)
        ax.bar(range(len(self.errors)), self.errors)
        ax.set(xlabel="row", ylabel="prediction less true value")
        return figure


@attrs.frozen(eq=False, kw_only=True)
class MissFinder(pellucid.TableExplainer):
    """Compares the predictions with the true values `y`. For a classifier, it compares the last class's probability."""

    @pellucid.explains_rows
    def explain(self, X, y):
        adapter, table = self.read(X)
        with self.running(adapter) as run:
            outputs = run.adapter.outputs(table.batch())
            truth = as_array(y)
            if adapter.returns != "values":
                truth = truth == adapter.name_outputs(outputs.shape[1])[-1]
            return Misses(info=run.info(), errors=outputs[:, -1] - truth)
