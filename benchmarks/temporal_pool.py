"""`clique` with and without pooling over time, on `half-1`.

python benchmarks/temporal_pool.py [DATA...]
"""

import sys

from measure import print_row, time_call

import harflow

if __name__ == "__main__":
    print_row("Correct, time", "`temporal_pool: 1`", "`temporal_pool: 3`", header=True)
    for name in sys.argv[1:] or ["weizmann"]:
        data = harflow.load_dataset(name, ["video"])
        models = (harflow.make_model("clique", temporal_pool=frames) for frames in (1, 3))
        runs = (time_call(harflow.evaluate, model, data, "half-1") for model in models)
        cells = ("{correct} of {predictions}, {0:.0f} s".format(s, **r.metrics) for s, r in runs)
        print_row(name, *cells)
