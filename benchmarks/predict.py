"""`critter predict` at its defaults, beside persistence: python benchmarks/predict.py LOG..."""

import json
import sys
import tempfile
from pathlib import Path

from common import timed

if __name__ == "__main__":
    for log in sys.argv[1:] or sys.exit(__doc__):
        with tempfile.TemporaryDirectory() as out:
            seconds = timed("predict", log, "--out", out)
            summary = json.loads(Path(out, "summary.json").read_text())
        print(f"{Path(log).name}: {summary['rows']:,} rows of {len(summary['names'])} columns in {seconds:.1f} s")
        for key in ("gammas", "error", "persistence_error"):
            print(f"  {key:18}", *(f"{value:8.4g}" if value is not None else "       -" for value in summary[key]))
