from .canvas import (
    DIVERGING as DIVERGING,
    blank as blank,
    is_ours as is_ours,
    label as label,
    legend_beside as legend_beside,
    panels as panels,
    shared_legend as shared_legend,
    show_change as show_change,
    show_image as show_image,
    unit_image as unit_image,
)
from .lookup import draw as draw
from .passages import Word as Word, plot_passages as plot_passages
