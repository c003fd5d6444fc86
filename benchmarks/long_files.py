"""`harflow check` on 300 spans of one long keypoint file of 33 joints. The data is synthetic.

python benchmarks/long_files.py [HOURS]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import print_row, run_process

WRITE = """
import sys, numpy as np, pyarrow, pyarrow.csv
from harflow.io.keypoints.joints import MEDIAPIPE
frames, digits = int(float(sys.argv[1]) * 3600 * 30), int(sys.argv[2])
random = np.random.default_rng(0)
columns = {"time": np.arange(frames) / 30}
for joint in MEDIAPIPE:
    for value, centre in zip(("x", "y", "z", "visibility"), (*random.random(3), 0.9)):
        columns[f"{joint}_{value}"] = random.normal(centre, 0.02, frames).round(digits)
pyarrow.csv.write_csv(pyarrow.table(columns), "long.csv")
step = frames // 30 // 300
rows = [f"long.csv,{'abc'[i % 3]},{i // 30},{i * step},{i * step + 10}" for i in range(300)]
open("clips.csv", "w").write("\\n".join(["path,label,subject,start,end", *rows]))
"""

if __name__ == "__main__":
    hours = sys.argv[1] if sys.argv[1:] else "1"
    print_row("Decimals", "File", "Time", "Peak memory", header=True)
    for digits in ("4", "17"):
        with TemporaryDirectory() as directory:
            run_process(sys.executable, "-c", WRITE, hours, digits, cwd=directory)
            size = Path(directory, "long.csv").stat().st_size / 1e6
            command = sys.executable, "-m", "harflow", "check", "clips.csv"
            seconds, megabytes = run_process(*command, cwd=directory)
            print_row(digits, f"{size:.0f} MB", f"{seconds:.1f} s", f"{megabytes:.0f} MB")
