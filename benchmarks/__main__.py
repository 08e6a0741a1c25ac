import argparse
import importlib
import os
import resource
from pathlib import Path

import django

PARTS = ("calls", "tasks", "webhooks", "scale", "streams", "footprint", "hostile", "pages", "wide", "sizing")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(PARTS)}; all by default")
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of this many turns")
    parser.add_argument("--seconds", type=int, default=4, help="the length of one turn of steady load")
    parser.add_argument("--soak", type=int, default=600, help="the seconds of load over which memory is watched")
    parser.add_argument("--no-peers", dest="peers", action="store_false", help="measure only us")
    parser.add_argument("--chart", type=Path, help="write the ratios to this SVG file")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")

    resource.setrlimit(resource.RLIMIT_NOFILE, (min(8192, hard := resource.getrlimit(resource.RLIMIT_NOFILE)[1]), hard))
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from benchmarks import figures

    print(figures.HEADING)
    found = []
    for part in options.parts or PARTS:
        for figure in importlib.import_module(f"benchmarks.{part}").measure(options):
            print(figure.row(), flush=True)
            found.append(figure)
    if options.chart:
        options.chart.write_text(figures.chart(found))


main()
