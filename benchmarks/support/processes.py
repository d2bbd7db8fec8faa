"""Calls a function in a new process: for its peak memory, for a cold start, or in a peer's environment.

This module is also that process's program. Arguments and results travel as JSON.
"""

import json
import os
import pkgutil
import subprocess
import sys

from benchmarks.support.files import ROOT

ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"], "1"
)


class ProcessError(Exception):
    """The message is what the process wrote to standard error."""


def in_new_process(function, *arguments, python=sys.executable, variables=None, timeout=None):
    """`variables` are added to its environment."""
    command = [python, "-m", __name__, f"{function.__module__}:{function.__name__}", json.dumps(arguments)]
    search_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": search_path} | (variables or {})
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=timeout)
    if done.returncode:
        raise ProcessError(done.stderr or f"It ended with status {done.returncode}.")
    return json.loads(done.stdout.splitlines()[-1])


def on_one_thread(python, function, *arguments):
    return in_new_process(function, *arguments, python=python, variables=ONE_THREAD)


if __name__ == "__main__":
    result = pkgutil.resolve_name(sys.argv[1])(*json.loads(sys.argv[2]))
    print("\n" + json.dumps(result, default=lambda numbers: numbers.tolist()))
