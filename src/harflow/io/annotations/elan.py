"""Read ELAN's native XML format, `.eaf`."""

import re
import zlib
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

from harflow.core import HarflowError
from harflow.io.annotations.events import Annotations, Event, MediaFile, fill_labels_from_tiers
from harflow.io.documents import MAX_DEPTH, read_xml
from harflow.io.tables.cells import normalize_text, parse_number

PREDICTION_TIER_TYPE = "harflow"
"""The linguistic type of the tiers that hold predictions. They are read together by default."""
PREDICTION_TIER_NAME = re.compile(rf"{PREDICTION_TIER_TYPE}( [0-9]+)?( \[.*\])?", re.I)
PREDICTION_ANNOTATOR = "harflow (predicted)"
"""The annotator of those tiers, until a user confirms the file by entering another name."""
PREDICTION_PROPERTY = "harflow.predictions"
"""The header property with the number of predicted events, and then the checksum of each."""
CONFIRMATION = (
    "choose Tier > Change Tier Attributes in ELAN, enter your name as the Annotator of a tier "
    "named harflow, and save"
)
Spans = dict[str, tuple[float, float]]
"""Each annotation's start and end in milliseconds, by annotation id."""


def read_eaf(path: Path) -> Annotations:
    """Read all tiers of the ELAN file at `path`, with times in seconds."""
    document = read_xml(path)
    if document.tag != "ANNOTATION_DOCUMENT":
        raise HarflowError("not an ELAN file, which starts with ANNOTATION_DOCUMENT")
    header = document.find("HEADER[@TIME_UNITS]")
    if header is not None and header.get("TIME_UNITS") != "milliseconds":
        raise HarflowError(f"its times are in {header.get('TIME_UNITS')}; save it again in ELAN")
    slots = {
        slot.get("TIME_SLOT_ID", ""): parse_number(value)
        for slot in document.iter("TIME_SLOT")
        if (value := slot.get("TIME_VALUE"))
    }
    result = Annotations("ELAN", [], {"": []})
    for descriptor in document.iter("MEDIA_DESCRIPTOR"):
        if descriptor.get("MIME_TYPE", "").startswith("audio"):
            continue
        # TIME_ORIGIN is the time in the media file at which annotation time is 0.
        origin = parse_number(descriptor.get("TIME_ORIGIN") or "0") / 1000
        result.media[""].append(MediaFile(descriptor.get("MEDIA_URL", ""), -origin))
    spans: Spans = {}
    for tier in _sort_parents_first(document.findall("TIER")):
        name, individual = (normalize_text(tier.get(key, "")) for key in ("TIER_ID", "PARTICIPANT"))
        _add_aligned_spans(tier.findall("*/ALIGNABLE_ANNOTATION"), slots, spans)
        _add_reference_spans(tier.findall("*/REF_ANNOTATION"), spans)
        for annotation in tier.iterfind("ANNOTATION/*"):
            identifier = annotation.get("ANNOTATION_ID", "")
            start, end = spans.get(identifier, (0, -1))
            if not start <= end:
                raise HarflowError(f"the annotation {identifier} on {name!r} has no valid times")
            label = normalize_text(annotation.findtext("ANNOTATION_VALUE") or "")
            result.events.append(Event(start / 1000, end / 1000, label, individual, name))
        result.tiers.append(name)
        if tier.get("LINGUISTIC_TYPE_REF") == PREDICTION_TIER_TYPE:
            result.default_tiers.append(name)
    result.events = fill_labels_from_tiers(result.events)
    _mark_predictions(document, result)
    return result


def compute_checksum(start: int, end: int, label: str) -> str:
    """Return a checksum that any edit of the label, or of the times in milliseconds, changes."""
    return f"{zlib.crc32(f'{start} {end} {normalize_text(label)}'.encode()):08x}"


def _mark_predictions(document: Element, result: Annotations) -> None:
    """Set `confirmed` to False in the events that are still as `predict` wrote them."""
    tiers = [t for t in document.findall("TIER") if t.get("TIER_ID") in result.default_tiers]
    # A tier that the user added has an annotator without being a review of the predictions.
    generated = [t for t in tiers if PREDICTION_TIER_NAME.fullmatch(t.get("TIER_ID", ""))] or tiers
    annotators = {tier.get("ANNOTATOR", "").strip() for tier in generated}
    if annotators - {"", PREDICTION_ANNOTATOR}:
        return
    record = document.findtext(f"HEADER/PROPERTY[@NAME='{PREDICTION_PROPERTY}']")
    if record:
        predicted = set(record.split()[1:])
        checksums = [
            compute_checksum(round(1000 * e.start), round(1000 * e.end), e.label)
            for e in result.events
        ]
        unconfirmed = [checksum in predicted for checksum in checksums]
        is_unedited = predicted <= set(checksums)
    else:  # Version 0.2.0 wrote no checksums, so an edit of its tiers cannot be detected.
        names = {tier.get("TIER_ID") for tier in generated}
        unconfirmed, is_unedited = [event.tier in names for event in result.events], bool(names)
    pairs = zip(result.events, unconfirmed, strict=True)
    result.events = [replace(event, confirmed=not is_predicted) for event, is_predicted in pairs]
    result.unedited = {""} if is_unedited else set()
    result.confirmation = CONFIRMATION


def _sort_parents_first(tiers: list[Element]) -> list[Element]:
    parents = {tier.get("TIER_ID", ""): tier.get("PARENT_REF") for tier in tiers}

    def count_ancestors(tier: Element) -> int:
        parent = tier.get("PARENT_REF")
        for depth in range(MAX_DEPTH):
            if parent is None:
                return depth
            parent = parents.get(parent)
        raise HarflowError(f"its tier hierarchy has a cycle, or more than {MAX_DEPTH} levels")

    return sorted(tiers, key=count_ancestors)


def _add_aligned_spans(annotations: list[Element], slots: dict[str, float], spans: Spans) -> None:
    """Add `annotations` to `spans`. Time slots without a value are spaced evenly, as in ELAN."""
    boundaries = {
        a.get("ANNOTATION_ID", ""): (a.get("TIME_SLOT_REF1", ""), a.get("TIME_SLOT_REF2", ""))
        for a in annotations
    }
    next_slots = {start: end for start, end in boundaries.values() if start not in slots}
    for start, end in boundaries.values():
        unset = []
        while start in slots and end not in slots and end in next_slots:
            unset.append(end)
            end = next_slots.pop(end)
        for count, slot in enumerate(unset if end in slots else [], start=1):
            slots[slot] = slots[start] + (slots[end] - slots[start]) * count / (len(unset) + 1)
    for identifier, (start, end) in boundaries.items():
        if start in slots and end in slots:
            spans[identifier] = slots[start], slots[end]


def _add_reference_spans(annotations: list[Element], spans: Spans) -> None:
    """Add `annotations` to `spans`. Siblings divide their parent's span evenly, in linked order."""
    children = defaultdict(list)
    for annotation in annotations:
        children[annotation.get("ANNOTATION_REF", "")].append(annotation)
    for parent, siblings in children.items():
        if parent not in spans:
            continue
        file_order = [sibling.get("ANNOTATION_ID", "") for sibling in siblings]
        next_ids = {s.get("PREVIOUS_ANNOTATION"): s.get("ANNOTATION_ID", "") for s in siblings}
        linked: list[str] = []
        while (name := next_ids.pop(linked[-1] if linked else None, None)) is not None:
            linked.append(name)
        start, end = spans[parent]
        length = (end - start) / len(siblings)
        for index, name in enumerate(linked if len(linked) == len(siblings) else file_order):
            spans[name] = start + index * length, start + (index + 1) * length
