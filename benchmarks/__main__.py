"""Run the speed benchmarks, one after another, and draw quality against speed.

python -m benchmarks
"""

import subprocess
import sys
from pathlib import Path

PLOT = Path(__file__).parent / "results" / "quality-against-speed.png"
BENCHMARKS = (["speed"], ["peers", "--plot", str(PLOT)], ["kafka"], ["http"], ["large_window"])

if __name__ == "__main__":
    PLOT.parent.mkdir(exist_ok=True)
    failed = []
    for name, *arguments in BENCHMARKS:
        print(f"\n{name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments]).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}.")
    print(f"\nThe plot is {PLOT}.")
