"""Write intervals as an ELAN file (EAF 3.0), so that users can correct them."""

import mimetypes
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from harflow.core import Interval
from harflow.io.annotations.elan import (
    PREDICTION_ANNOTATOR,
    PREDICTION_PROPERTY,
    PREDICTION_TIER_TYPE,
    compute_checksum,
)
from harflow.utils.filesystem import get_natural_key

LANGUAGE = "und"
"""The ISO 639 code for "undetermined". ELAN requires a language for each vocabulary."""
LANGUAGE_ATTRIBUTES = {
    "LANG_ID": LANGUAGE,
    "LANG_DEF": "http://cdb.iso.org/lg/CDB-00130975-001",
    "LANG_LABEL": "undetermined (und)",
}
ROOT_ATTRIBUTES = {
    "AUTHOR": "harflow",
    "FORMAT": "3.0",
    "VERSION": "3.0",
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}
TYPE_ATTRIBUTES = {
    "LINGUISTIC_TYPE_ID": PREDICTION_TIER_TYPE,
    "CONTROLLED_VOCABULARY_REF": "labels",
    "GRAPHIC_REFERENCES": "false",
    "TIME_ALIGNABLE": "true",
}
Annotation = tuple[int, int, str]
"""The start and the end in milliseconds, and the label."""


def write_elan(
    path: Path,
    intervals: Sequence[Interval],
    classes: Sequence[str] = (),
    video: Path | None = None,
) -> None:
    """Write `intervals` to an ELAN file, marked as predictions that nobody has confirmed.

    Parameters
    ----------
    path
        The output file.
    intervals
        In seconds. Each individual gets as many tiers as its overlapping intervals need.
    classes
        Labels for the controlled vocabulary, in addition to those of `intervals`.
    video
        The media file to link.
    """
    labels = sorted({*classes, *(interval.label for interval in intervals)}, key=get_natural_key)
    label_ids = {label: f"label{number}" for number, label in enumerate(labels, start=1)}
    date = datetime.now(UTC).isoformat("T", "seconds")
    root = Element("ANNOTATION_DOCUMENT", ROOT_ATTRIBUTES, DATE=date)
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    if video:
        SubElement(header, "MEDIA_DESCRIPTOR", _describe_media(video, path.parent))
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(intervals))
    checksums = [
        compute_checksum(a, b, _clean_text(c)) for a, b, c in map(_to_annotation, intervals)
    ]
    record = " ".join([str(len(intervals)), *checksums])
    SubElement(header, "PROPERTY", NAME=PREDICTION_PROPERTY).text = record
    time_order = SubElement(root, "TIME_ORDER")

    slots: list[tuple[int, str]] = []
    for tier_attributes, annotations in _iter_tiers(intervals):
        tier = SubElement(root, "TIER", tier_attributes, LINGUISTIC_TYPE_REF=PREDICTION_TIER_TYPE)
        tier.set("ANNOTATOR", PREDICTION_ANNOTATOR)
        for start, end, label in annotations:
            number = len(slots) // 2 + 1
            start_slot, end_slot = f"ts{2 * number - 1}", f"ts{2 * number}"
            slots += [(start, start_slot), (end, end_slot)]
            attributes = {"ANNOTATION_ID": f"a{number}", "CVE_REF": label_ids[label]}
            attributes |= {"TIME_SLOT_REF1": start_slot, "TIME_SLOT_REF2": end_slot}
            element = SubElement(SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", attributes)
            SubElement(element, "ANNOTATION_VALUE").text = _clean_text(label)
    for time, slot_id in sorted(slots, key=lambda slot: slot[0]):
        SubElement(time_order, "TIME_SLOT", TIME_SLOT_ID=slot_id, TIME_VALUE=str(time))

    SubElement(root, "LINGUISTIC_TYPE", TYPE_ATTRIBUTES)
    SubElement(root, "LANGUAGE", LANGUAGE_ATTRIBUTES)
    vocabulary = SubElement(root, "CONTROLLED_VOCABULARY", CV_ID="labels")
    # ELAN's loader fails on a vocabulary that does not start with a non-empty description.
    SubElement(vocabulary, "DESCRIPTION", LANG_REF=LANGUAGE).text = "The labels of the model"
    for label, label_id in label_ids.items():
        entry = SubElement(vocabulary, "CV_ENTRY_ML", CVE_ID=label_id)
        SubElement(entry, "CVE_VALUE", LANG_REF=LANGUAGE).text = _clean_text(label)
    indent(root)
    ElementTree(root).write(path, encoding="UTF-8", xml_declaration=True)


def _describe_media(video: Path, directory: Path) -> dict[str, str]:
    """Return the attributes of a media descriptor. ELAN's URLs are not percent-encoded."""
    video, directory = video.resolve(), directory.resolve()
    mime_type = mimetypes.guess_type(video.name)[0] or "video/*"
    attributes = {"MEDIA_URL": _clean_text(unquote(video.as_uri())), "MIME_TYPE": mime_type}
    if video.anchor == directory.anchor:  # No relative path leads to another drive.
        relative = video.relative_to(directory, walk_up=True).as_posix()
        prefix = "" if relative.startswith("../") else "./"
        attributes["RELATIVE_MEDIA_URL"] = _clean_text(prefix + relative)
    return attributes


def _iter_tiers(intervals: Sequence[Interval]) -> Iterator[tuple[dict[str, str], list[Annotation]]]:
    """Yield the attributes and annotations of each tier; one empty tier if there is no interval."""
    for individual in sorted({interval.individual for interval in intervals} or {""}):
        annotations = [_to_annotation(i) for i in intervals if i.individual == individual]
        for number, tier in enumerate(_assign_tiers(annotations), start=1):
            name = PREDICTION_TIER_TYPE if number == 1 else f"{PREDICTION_TIER_TYPE} {number}"
            attributes = {"TIER_ID": name}
            if participant := _clean_text(individual):
                attributes = {"TIER_ID": f"{name} [{participant}]", "PARTICIPANT": participant}
            yield attributes, sorted(tier)


def _to_annotation(interval: Interval) -> Annotation:
    start = max(round(1000 * interval.start), 0)
    return start, max(round(1000 * interval.end), start + 1), interval.label


def _assign_tiers(annotations: list[Annotation]) -> list[list[Annotation]]:
    """Pack `annotations` first-fit into tiers, since ELAN allows no overlap within a tier.

    The annotations of one label share a tier, unless they overlap each other.
    """
    tiers: list[list[Annotation]] = [[]]
    for label in sorted({label for _, _, label in annotations}, key=get_natural_key):
        matches = [annotation for annotation in annotations if annotation[2] == label]
        for group in [matches] if _is_disjoint(matches) else ([match] for match in matches):
            tier = next((tier for tier in tiers if _is_disjoint(tier + group)), None)
            if tier is None:
                tiers.append(group)
            else:
                tier += group
    return tiers


def _is_disjoint(annotations: list[Annotation]) -> bool:
    return all(end <= start for (_, end, _), (start, _, _) in pairwise(sorted(annotations)))


def _clean_text(text: str) -> str:
    """Replace each character that is invalid in XML with U+FFFD."""
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)
