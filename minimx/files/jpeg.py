"""What a JPEG file's header says, as far as the decoders need it (ITU T.81, annex B)."""

import struct
from typing import NamedTuple

import numpy as np

START, END = b"\xff\xd8", b"\xff\xd9"
_BASELINE_FRAME, _SCAN, _EXIF, _ADOBE = 0xC0, 0xDA, 0xE1, 0xEE
_ORIENTATION = 0x0112
_LOOKAHEAD = 16  # bytes; a Huffman decoder reads past the last code that it needs
# The sampling factors of grey, and of YCbCr as 4:4:4, 4:2:2, 4:4:0 and 4:2:0.
_USUAL_SAMPLING = {b"\x11", b"\x11\x11\x11", b"\x21\x11\x11", b"\x12\x11\x11", b"\x22\x11\x11"}


class Baseline(NamedTuple):
    """A whole, upright baseline JPEG in grey or YCbCr. Its one scan runs from top to bottom."""

    content: bytes
    size: tuple[int, int]  # height and width
    height_at: int  # the places in the content
    scan_at: int

    def top(self, rows: int) -> bytes:
        """A file that decodes sooner, and to the same pixels in its first `rows` rows.

        Its header claims fewer rows: one more than those, since chroma is interpolated. libjpeg
        warns if it skips data to reach a marker, so the end marker gives way to padding, and a
        scan with other markers is left whole.
        """
        scan = np.frombuffer(self.content, np.uint8)[self.scan_at : -len(END)]
        if rows + 1 >= self.size[0] or ((scan[:-1] == 0xFF) & (scan[1:] != 0)).any():
            return self.content
        view, at, height = memoryview(self.content), self.height_at, (rows + 1).to_bytes(2)
        return b"".join([view[:at], height, view[at + 2 : -len(END)], bytes(_LOOKAHEAD)])


def baseline(content: bytes) -> Baseline | None:
    if not (content.startswith(START) and content.endswith(END)):
        return None
    position, frame, components = 2, None, 0
    try:
        while content[position] == 0xFF:
            marker, length = struct.unpack_from(">BH", content, position + 1)
            segment = content[position + 4 : position + 2 + length]
            position += 2 + length
            if marker == _BASELINE_FRAME:
                bits, height, width, components = struct.unpack_from(">BHHB", segment)
                is_usual = segment[7::3] in _USUAL_SAMPLING and segment[6::3] != b"RGB"
                is_plain = bits == 8 and height and width and is_usual
                frame = ((height, width), position - len(segment) + 1) if is_plain else None
            elif marker == _SCAN:
                is_only_scan = segment[0] == components
                return Baseline(content, *frame, position) if frame and is_only_scan else None
            elif marker == _EXIF and segment.startswith(b"Exif") and _is_turned(segment[6:]):
                return None
            elif marker == _ADOBE and segment.startswith(b"Adobe") and segment[11] != 1:
                return None  # its colours are not YCbCr
    except (IndexError, struct.error):
        pass
    return None


def _is_turned(tiff: bytes) -> bool:
    order = "<" if tiff.startswith(b"II") else ">"
    (directory,) = struct.unpack_from(f"{order}I", tiff, 4)
    (count,) = struct.unpack_from(f"{order}H", tiff, directory)
    entries = struct.iter_unpack(f"{order}H6xH2x", tiff[directory + 2 : directory + 2 + 12 * count])
    return any(tag == _ORIENTATION and value != 1 for tag, value in entries)
