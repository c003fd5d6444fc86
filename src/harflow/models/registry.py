"""The built-in models by name."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import Any

from harflow.core import HarflowError, Kind
from harflow.models.base import Estimator, select_input

CLASS_PATHS = {
    "svm-positions": "svm.model:SvmPositions",
    "svm-quaternions": "svm.model:SvmQuaternions",
    "svm-se3": "svm.model:SvmSe3",
    "svm-se3-relative": "svm.model:SvmSe3Relative",
    "svm-feature-fusion": "svm.model:SvmFeatureFusion",
    "svm-decision-fusion": "svm.model:SvmDecisionFusion",
    "kernel": "ridge.kernel:Kernel",
    "clique": "clique.model:Clique",
    "clique-tuned": "clique.tuned:CliqueTuned",
    "backbone": "ridge.backbone:Backbone",
    "fusion": "ridge.fusion:Fusion",
    "pose": "ridge.pose:Pose",
    "video": "ridge.video:VideoModel",
    "timeline": "segmentation.timeline:Timeline",
}
"""Each model's class under `harflow.models`, in the order in which models are listed."""


class _Registry(Mapping[str, type[Estimator]]):
    """Imports a class on first use, so that one model does not load the libraries of the others."""

    def __getitem__(self, name: str) -> type[Estimator]:
        return resolve_name(f"harflow.models.{CLASS_PATHS[name]}")

    def __iter__(self) -> Iterator[str]:
        return iter(CLASS_PATHS)

    def __len__(self) -> int:
        return len(CLASS_PATHS)


MODELS = _Registry()


def make_model(name: str, **settings: Any) -> Estimator:
    """Create an untrained estimator.

    Parameters
    ----------
    name
        A built-in model, such as "kernel", "video" or "timeline".
    **settings
        Any settings from its section of `params.yaml`.

    Examples
    --------
    >>> make_model("clique", epochs=20)
    Clique(epochs=20)
    """
    if not isinstance(name, str) or name not in CLASS_PATHS:
        raise HarflowError(f"unknown model {name!r}; the models are {', '.join(MODELS)}")
    model = MODELS[name]().set_params(**settings)
    return select_input(model, video_only="networks" in settings)


def make_model_for(name: str, *, video_only: bool) -> Estimator:
    """Create the model `name` with default settings, and a pose stage if its data needs one."""
    return select_input(make_model(name), video_only=video_only)


def select_default_model(kinds: tuple[Kind, ...], annotated: bool = False) -> str:
    """Return the name of the default model for clips of `kinds`, or for `annotated` recordings."""
    if annotated:
        return "timeline"
    if not kinds:
        raise HarflowError("some clips are video and others keypoints; no model reads both sorts")
    if len(kinds) == 2:
        return "fusion"
    return "kernel" if "skeleton" in kinds else "video"
