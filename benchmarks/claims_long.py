"""How often each verdict of the product is false, on generated cases with known truth.

python benchmarks/claims_long.py [--cases 2000] [--first 0] [--show 3] [JUDGE ...]

Targets: no "exact" or "proven" is false, and 95% intervals hold 92 to 98% of the time. After a fault has been mended,
choose another `--first`, so that the cases are fresh.
"""

import argparse
import importlib
import pkgutil
import sys
import time
import warnings
from pathlib import Path

from common import machine, report

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from claims import judges, verdicts


def main():
    names = [module.name for module in pkgutil.iter_modules(judges.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("judges", nargs="*", help=f"by default all: {', '.join(names)}")
    parser.add_argument("--cases", type=int, default=2000, help="for each judge")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--show", type=int, default=3, help="how many false cases of each claim to name")
    given = parser.parse_args()
    for name in given.judges or names:
        judge = importlib.import_module(f"claims.judges.{name}").judge
        started = time.process_time()
        tallies = verdicts.run(judge, range(given.first, given.first + given.cases))
        lines = [
            {"claim": claim, "cases": of.cases, "made": of.made, "false": of.false, "%": 100 * of.share_false}
            for claim, of in sorted(tallies.items())
        ]
        report(f"{name}: {given.cases} cases in {time.process_time() - started:.0f} s, {machine()}", lines)
        for claim, of in sorted(tallies.items()):
            if "within" not in claim:  # An interval is meant to miss at times.
                print(*(f"  {claim} | {case}\n" for case in of.false_cases[: given.show]), sep="", end="")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
