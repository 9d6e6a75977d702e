"""What a JPEG file's header says, as far as choosing a decoder needs it (ITU T.81, annex B)."""

import struct

START, END = b"\xff\xd8", b"\xff\xd9"
_BASELINE_FRAME, _SCAN, _EXIF, _ADOBE = 0xC0, 0xDA, 0xE1, 0xEE
_ORIENTATION = 0x0112
# The sampling factors of grey, and of YCbCr as 4:4:4, 4:2:2, 4:4:0 and 4:2:0.
_USUAL_SAMPLING = {b"\x11", b"\x11\x11\x11", b"\x21\x11\x11", b"\x12\x11\x11", b"\x22\x11\x11"}


def baseline_size(content: bytes) -> tuple[int, int] | None:
    """(height, width) of a whole, upright baseline JPEG in grey or YCbCr; otherwise None."""
    if not (content.startswith(START) and content.endswith(END)):
        return None
    position, size, components = 2, None, 0
    try:
        while content[position] == 0xFF:
            marker, length = struct.unpack_from(">BH", content, position + 1)
            segment = content[position + 4 : position + 2 + length]
            position += 2 + length
            if marker == _BASELINE_FRAME:
                bits, height, width, components = struct.unpack_from(">BHHB", segment)
                is_usual = segment[7::3] in _USUAL_SAMPLING and segment[6::3] != b"RGB"
                size = (height, width) if bits == 8 and height and width and is_usual else None
            elif marker == _SCAN:
                return size if segment[0] == components else None  # or more scans follow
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
