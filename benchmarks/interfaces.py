"""Each model through Python, the command line and the workflow, as whole processes.

The synthetic recordings come in a usual size and in ten times that size.

python benchmarks/interfaces.py [MODEL...]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import print_row, run_process

GENERATE = "from harflow.datasets.demo import *; generate_demo(Path('clips'), 2, {}, video={})"
EVALUATE = """
import harflow
model = harflow.make_model('{model}')
harflow.evaluate(model, harflow.load_dataset('clips', model.kinds))
"""
PARAMS = "datasets: {{mine: {{path: clips, models: [{model}], train: []}}}}"
SKELETON_MODELS = ("kernel", "svm-positions")
VIDEO_MODELS = ("clique", "clique-tuned", "backbone", "fusion")
COLUMNS = (
    "Python `evaluate`",
    "`evaluate`",
    "Workflow",
    "`train`",
    "`train` after `evaluate`",
    "`predict` one",
    "`predict` all",
)


def measure_interfaces(model, takes, study):
    """A take is 12 clips: 6 actions by 2 subjects."""
    video = model in VIDEO_MODELS
    run_process("harflow", "init", study)
    run_process(sys.executable, "-c", GENERATE.format(takes, video), cwd=study)
    (study / "params.yaml").write_text(PARAMS.format(model=model))
    clips = sorted(study.glob(f"clips/synthetic*.{'mp4' if video else 'csv'}"))
    train, warm_cache = ("harflow", "train", "clips", "--model", model), study / "cache"
    commands = [
        ((sys.executable, "-c", EVALUATE.format(model=model)), None),
        (("harflow", "evaluate", "clips", "--model", model), warm_cache),
        (("snakemake", "--cores", "all"), None),
        (train, None),
        (train, warm_cache),
        (("harflow", "predict", "model.harflow", clips[0]), None),
        (("harflow", "predict", "model.harflow", *clips), None),
    ]
    measured = (run_process(*command, cwd=study, cache=cache) for command, cache in commands)
    return [f"{seconds:.1f} s, {megabytes:.0f} MB" for seconds, megabytes in measured]


if __name__ == "__main__":
    print_row("Model", "Clips", *COLUMNS, header=True)
    for model in sys.argv[1:] or (*SKELETON_MODELS, *VIDEO_MODELS):
        for takes in (1, 10) if model in VIDEO_MODELS else (15, 150):
            with TemporaryDirectory() as directory:
                print_row(
                    f"`{model}`", 12 * takes, *measure_interfaces(model, takes, Path(directory))
                )
