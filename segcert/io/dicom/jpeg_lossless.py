"""A strict decoder for JPEG Lossless (ITU-T T.81, annex H), with one component and any predictor.

GDCM, the only other decoder without the GPL, gives wrong pixels for a damaged stream with at most a line on stderr,
and often not even that. Here the codes must give exactly the image's pixels and use exactly the stream's bytes.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np
from numba import njit

from segcert.io.dicom.jpeg import JpegHeader

# Left unsigned, samples would wrap round when Numba subtracts them.
_signed: Any = np.int64
_HUFFMAN_TABLES, _RESTART_INTERVAL = 0xC4, 0xDD
_END_OF_DATA = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")


def decode_lossless(stream: bytes, header: JpegHeader) -> np.ndarray:
    """The stream's samples, as uint16 (row, column)."""
    _, _, selector, predictor, _, shift = header.segments[-1][1]
    intervals = [int.from_bytes(data, "big") for marker, data in header.segments if marker == _RESTART_INTERVAL]
    rows_each, ragged = divmod(intervals[-1], header.columns) if any(intervals[-1:]) else (header.rows, 0)
    if ragged or not 1 <= predictor <= 7 or not shift < header.precision <= 16:
        raise ValueError("its JPEG header is broken")
    table = _huffman_table(header, selector >> 4)
    end = _END_OF_DATA.search(stream, header.end)
    if end is None or end[0] != b"\xff\xd9":
        raise ValueError("its JPEG data breaks off")
    parts = _RESTART.split(stream[header.end : end.start()])
    if len(parts) != -(-header.rows // rows_each):
        raise ValueError("its JPEG restart markers do not fit the image")
    samples = np.empty((header.rows, header.columns), np.uint16)
    for index, part in enumerate(parts):
        data = part.rstrip(b"\xff").replace(b"\xff\x00", b"\xff")
        rows = samples[index * rows_each : (index + 1) * rows_each]
        used = _decode(np.frombuffer(data, np.uint8), table, predictor, 1 << (header.precision - shift - 1), rows)
        if not _ends_cleanly(data, used):
            raise ValueError("its JPEG data does not decode to the size of the image")
    return samples << shift


def _huffman_table(header: JpegHeader, wanted: int) -> np.ndarray:
    """For any next 16 bits, 256 times the length of the code they start with plus its symbol; 0 for no code."""
    tables = {}
    for marker, data in header.segments:
        while marker == _HUFFMAN_TABLES and len(data) > 17:
            counts = list(data[1:17])
            tables[data[0]] = counts, list(data[17 : 17 + sum(counts)])
            data = data[17 + sum(counts) :]
    counts, symbols = tables.get(wanted, ([0] * 16, []))
    lengths = np.repeat(np.arange(1, 17), counts)
    spans = 1 << (16 - lengths)
    if not symbols or len(symbols) != len(lengths) or spans.sum() > 2**16:
        raise ValueError("its JPEG code table is broken")
    table = np.zeros(2**16, np.uint16)
    table[: spans.sum()] = np.repeat((lengths << 8 | symbols).astype(np.uint16), spans)
    return table


def _ends_cleanly(data: bytes, used_bits: int) -> bool:
    """The last byte is filled up with ones. Some encoders fill it with zeros, or add a whole byte of ones."""
    spare = 8 * len(data) - used_bits
    if used_bits < 0 or not 0 <= spare < 16:
        return False
    ones = (1 << spare) - 1
    filling = int.from_bytes(data[-2:], "big") & ones
    return filling == ones or (filling == 0 and spare < 8)


def _decode_rows(data: np.ndarray, table: np.ndarray, predictor: int, first: int, out: np.ndarray) -> int:
    """Fills `out`, and returns the number of bits that took; -1 at a code that does not exist."""
    buffer = held = position = 0
    for row in range(out.shape[0]):
        left = 0
        for column in range(out.shape[1]):
            if held < 32:
                while held < 48:
                    buffer = (buffer & 0xFFFFFFFFFFFF) << 8 | (data[position] if position < len(data) else 0)
                    position += 1
                    held += 8
            entry = _signed(table[(buffer >> (held - 16)) & 0xFFFF])
            size = entry & 0xFF
            if entry == 0 or size > 16:
                return -1
            held -= entry >> 8
            if size == 16:
                difference = 32768
            else:
                held -= size
                difference = (buffer >> held) & ((1 << size) - 1)
                difference -= (((difference << 1) >> size) ^ 1) * ((1 << size) - 1)
            if column == 0:
                guess = _signed(out[row - 1, 0]) if row else first
            elif row == 0 or predictor == 1:
                guess = left
            else:
                up, corner = _signed(out[row - 1, column]), _signed(out[row - 1, column - 1])
                halves = left + ((up - corner) >> 1), up + ((left - corner) >> 1), (left + up) >> 1
                guess = (up, corner, left + up - corner, halves[0], halves[1], halves[2])[predictor - 2]
            left = (guess + difference) & 0xFFFF
            out[row, column] = left
    return 8 * position - held


try:
    _decode = njit(_decode_rows, cache=True, nogil=True)
except RuntimeError:  # No folder for the cache can be written to.
    _decode = njit(_decode_rows, nogil=True)
