"""Run the contestants in turn on the same work, and print their speeds as ratios."""

import json
import platform
from pathlib import Path

import numpy as np
from data import parser
from races import RACES
from timing import run, speeds

import sklearn_exprbm


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    facts = {k.strip(): v.strip() for k, _, v in (x.partition(":") for x in lines)}
    if "model name" not in facts:
        return platform.processor()
    return f"{facts['model name']} (family {facts.get('cpu family')})"


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=RACES, default=RACES)
    options.add_argument("--without", nargs="+", default=[], help="contestants")
    options.add_argument("--rounds", type=int, default=3)
    options.add_argument("--save", type=Path, help="a JSON file for chart.py")
    arguments = options.parse_args()
    print(f"CPU: {processor()}")
    sklearn_exprbm.show_versions()
    results = {}
    for title in arguments.only:
        race = RACES[title](arguments.data)
        race = {name: race[name] for name in race if name not in arguments.without}
        seconds = run(race, arguments.rounds)
        results[title] = {k: list(v) for k, v in speeds(seconds).items()}
        print(f"\n{title:16} median (range)")
        for name, ratios in results[title].items():
            print(
                f"  {name:16} {np.median(ratios):5.2f}x ({min(ratios):.2f} to "
                f"{max(ratios):.2f})  {np.median(seconds[name]):6.2f} s",
                flush=True,
            )
    if arguments.save:
        arguments.save.write_text(json.dumps(results))
