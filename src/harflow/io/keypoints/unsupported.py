"""Name the known formats that are not read as recordings, with what to use instead."""

from pathlib import Path

from harflow.core import HarflowError

CSV_ADVICE = "a CSV file with a row for each frame, and columns such as left_wrist_x"
_ARRAY = f"export {CSV_ADVICE}; in Python, pass the array to Tracks.from_numpy"
_MARKERS = "export the markers as TRC, which Vicon Nexus, Qualisys, Mokka and OpenSim write"
_POSITIONS = f"export the joints' positions, not their rotations, as TRC or as {CSV_ADVICE}"
_TABLE = f"export {CSV_ADVICE}"


def _index_by_suffix(*formats: tuple[str, str, str]) -> dict[str, tuple[str, str]]:
    return {s: (name, advice) for suffixes, name, advice in formats for s in suffixes.split()}


MOTION_FORMATS = _index_by_suffix(
    (".c3d", "C3D", _MARKERS),
    (".qtm .tak", "A motion capture project", _MARKERS),
    (".bvh", "BVH", _POSITIONS),
    (".fbx", "FBX", _POSITIONS),
    (".amc .asf", "Acclaim's ASF/AMC", _POSITIONS),
    (".mvnx .mvn", "Xsens MVN", _POSITIONS),
    (".mot .sto", "An OpenSim motion file", _POSITIONS),
    (".glb .gltf .blend", "A 3D scene", _POSITIONS),
    (".npy", "NumPy's .npy", _ARRAY),
    (".npz", "NumPy's .npz", _ARRAY),
    (".mat", "MATLAB's .mat", _TABLE),
    (".nwb", "NWB", "export the tracker's own CSV or HDF5 file"),
    (".nc", "NetCDF", _TABLE),
    (".parquet .feather .arrow", "An Arrow or Parquet table", _TABLE),
    (".rds .rdata .rda", "R's data format", _TABLE),
    (".jsonl .ndjson", "JSON Lines", _TABLE),
    (".pkl .pickle", "A pickle, which can run code,", f"{_TABLE}, or DeepLabCut's .h5 file"),
)
"""For the suffix of each format that can hold keypoints: its name, and what to do instead."""
_ANNOTATIONS = "it holds annotations; list it in the `annotations` column, beside its recording"
_RECORDING = "give a video or a keypoint file"
OTHER_FORMATS = _index_by_suffix(
    (".annot", "Bento's .annot", _ANNOTATIONS),
    (".eaf", "ELAN's .eaf", _ANNOTATIONS),
    (".boris", "A BORIS project", _ANNOTATIONS),
    (".textgrid .anvil .odx", "An annotation project", "export a table with start, end and label"),
    (".srt .vtt", "A subtitle file", "export a table with start, end and label"),
    (".xml", "XML", f"{_TABLE}; or, for annotations, a table with start, end and label"),
    (".evxt .trk", "An EthoVision project", "export its raw data as text or as a workbook"),
    (".harflow", "A harflow model", "pass it to `harflow predict` before the recordings"),
    (".pt .pth .onnx .ckpt .tflite .safetensors", "A network's weights", _RECORDING),
    (".zip", "A ZIP archive", "extract it, and give the files"),
    (".gz .tgz .tar .bz2 .xz .7z .rar .zst", "An archive", "extract it, and give the files"),
    (".pdf", "A PDF document", _RECORDING),
    (".doc .docx .odt .rtf .ppt .pptx .md .html", "A document", _RECORDING),
    (".numbers .xlsb", "This spreadsheet format", "export CSV or .xlsx"),
    (".db .sqlite", "A database", _TABLE),
    (".yaml .yml .toml", "A configuration file", _RECORDING),
    (".py .ipynb", "Python code", _RECORDING),
    (".wav .mp3 .flac .m4a", "An audio file", _RECORDING),
)
"""The same for other formats."""


def reject_unsupported_format(path: Path) -> None:
    """Raise `HarflowError` if the file `path` has the suffix of a format that is not read."""
    suffix = path.suffix.lower()
    if (entry := MOTION_FORMATS.get(suffix) or OTHER_FORMATS.get(suffix)) and not path.is_dir():
        raise HarflowError("{}: {} is not read as a recording; {}".format(path, *entry))
