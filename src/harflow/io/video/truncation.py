"""Detect a lost end in the containers that state no length, from an incomplete last unit."""

import os
from pathlib import Path

TRANSPORT_PACKET_SIZES = (188, 192, 204)
"""The bytes of a packet in MPEG-TS, in camcorders' M2TS, and with error correction."""
_SYNC_BYTE = 0x47
_PARENT_IDS = (bytes.fromhex("18538067"), bytes.fromhex("1f43b675"))
"""Matroska's Segment and Cluster, whose size a live recording leaves unknown."""


def has_partial_packet(path: Path) -> bool:
    """Return whether the MPEG-TS file at `path` ends with a part of a packet."""
    with path.open("rb") as file:
        file_size = file.seek(0, os.SEEK_END)
        file.seek(max(file_size - max(TRANSPORT_PACKET_SIZES), 0))
        tail = file.read()
    # A file that was cut from a stream may also start inside a packet.
    return all(
        file_size % size and tail[-size:][0] != _SYNC_BYTE for size in TRANSPORT_PACKET_SIZES
    )


def has_partial_element(path: Path) -> bool:
    """Return whether an element of the Matroska or WebM file at `path` extends past its end."""
    file_size, position = path.stat().st_size, 0
    with path.open("rb") as file:
        while position < file_size:
            file.seek(position)
            header = file.read(18).ljust(18, b"\xff")
            # The ID and the size each have one byte more than their first byte has leading zeros.
            id_length = 9 - header[0].bit_length()
            size_length = 9 - header[id_length].bit_length()
            if id_length > 4 or size_length > 8:
                return False  # Padding, or damage that decoding reports.
            position += id_length + size_length
            if header[:id_length] not in _PARENT_IDS:
                size = int.from_bytes(header[id_length : id_length + size_length])
                position += size - (1 << 7 * size_length)
    return position > file_size
