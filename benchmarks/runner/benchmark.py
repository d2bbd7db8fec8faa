"""What a benchmark declares: its parts, its options, and the tables of the manual that it measures."""

import inspect

from threadpoolctl import threadpool_limits


class Benchmark:
    """`options` are click's. With `threads`, the libraries' thread pools are held to that many."""

    def __init__(self, *, tables=(), options=(), threads=None):
        self.tables = tables
        self.options = options
        self.threads = threads
        self.parts = {}

    def part(self, function):
        """Register a part under its function's name. It gets the options that its parameters name."""
        self.parts[function.__name__.replace("_", "-")] = function
        return function

    def options_of(self, part_name):
        return list(inspect.signature(self.parts[part_name]).parameters)

    def findings(self, part_names, options):
        with threadpool_limits(self.threads):
            for name in part_names:
                yield from self.parts[name](**{option: options[option] for option in self.options_of(name)})
