from . import intervals as intervals
from .autocast import without_autocast as without_autocast
from .choices import Rows as Rows, chosen_rows as chosen_rows, output_positions as output_positions
from .differences import first_difference as first_difference
from .files import (
    MAX_BYTES as MAX_BYTES,
    atomic_write as atomic_write,
    read_file as read_file,
    write_file as write_file,
)
from .formatting import (
    format_exact as format_exact,
    format_rows as format_rows,
    format_value as format_value,
    html_table as html_table,
    scale_name as scale_name,
    text_table as text_table,
    to_columns as to_columns,
)
from .jit import (
    bit_count as bit_count,
    compiled as compiled,
    flip_planes as flip_planes,
    lowest_bit as lowest_bit,
    transpose_bits as transpose_bits,
)
from .kernels import Kernel as Kernel
from .lazy import lazy_exports as lazy_exports
from .lockstep import in_step as in_step, together as together
from .messages import (
    describe_error as describe_error,
    format_list as format_list,
    require as require,
    suggestion as suggestion,
)
from .model_cache import ModelCache as ModelCache, evenly_spaced_rows as evenly_spaced_rows
from .quiet import quietly as quietly
from .repeatability import check_repeatable as check_repeatable, random_model_error as random_model_error
from .shared_settings import shared_setting as shared_setting
