"""The examples' command lines."""

import sys


def argument(usage, number=1):
    if len(sys.argv) <= number:
        sys.exit(usage)
    return sys.argv[number]
