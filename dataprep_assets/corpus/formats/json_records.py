"""Parses the records of JSON files."""

import json
import re
from codecs import BOM_UTF8
from contextlib import suppress
from typing import Any

import msgspec
import orjson

from dataprep_assets.corpus.formats.framing import Frames
from dataprep_assets.corpus.records import TOO_LARGE, BadRecordError, Block, NotAnObjectError
from dataprep_assets.errors import RefusedError

_TYPE_NAMES = {list: "an array", str: "a string", bool: "true or false", type(None): "null"}
ADJACENT_OBJECTS = re.compile(rb"\}\s*,?\s*\{")


class _InvalidJsonError(BadRecordError):
    """A record is not valid JSON."""


def parse_frames(
    frames: Frames[bytes],
    exact: bool = False,
    keep: bool = False,
    run_together: re.Pattern[bytes] = ADJACENT_OBJECTS,
) -> Block:
    """Parse records, and with `keep` also keep their bytes.

    Unless `exact` is set, integers over 64 bits may be rounded. Outside a file of lines, an invalid
    record that matches `run_together` fails the file, since it may really be many records.
    """
    block = Block(by_line=frames.by_line)
    for line, data in enumerate(frames.records, frames.first):
        try:
            if data is None:
                raise BadRecordError(TOO_LARGE)
            record = None
            with suppress(ValueError, msgspec.DecodeError, RecursionError):
                record = (msgspec.json.decode if exact else orjson.loads)(data)
            if type(record) is not dict or type(record.get("id")) is float:
                if data.startswith(BOM_UTF8):
                    block.bom_lines.append(line)
                    data = data.removeprefix(BOM_UTF8)
                if not data.strip():
                    block.blank.append(line)
                    continue
                record = _parse_as_python(data)
            block.add(line, record)
            if keep and frames.by_line:
                block.sources[line] = data
        except BadRecordError as error:
            is_invalid_item = isinstance(error, _InvalidJsonError) and not frames.by_line
            if is_invalid_item and run_together.search(data or b""):
                raise RefusedError(
                    f"record {line}: {error}, and it is unclear where the next begins."
                ) from None
            # Each of several records that were run together counts against max_rejected.
            for _ in range(1 if keep or data is None else _records_in(data)):
                block.reject(line, error)
    return block


def _parse_as_python(data: bytes) -> dict[str, Any]:
    """Parse what orjson refuses but real corpora hold: NaN and unpaired surrogates."""
    try:
        record = json.loads(data.decode())
    except UnicodeDecodeError as error:
        raise BadRecordError(
            f"invalid UTF-8 (byte 0x{error.object[error.start]:02x} at offset {error.start})"
        ) from None
    except RecursionError:
        raise BadRecordError("the record is nested too deeply") from None
    except ValueError as error:
        raise _InvalidJsonError(f"invalid JSON ({_cause(error)})") from None
    if type(record) is not dict:
        kind = _TYPE_NAMES.get(type(record), "a number")
        raise NotAnObjectError(f"the record is {kind}, not a JSON object")
    return record


def _records_in(line: bytes) -> int:
    """Count the JSON objects that have been run together on one line."""
    outside_strings = re.sub(rb'"(?:[^"\\]++|\\.)*+"', b"", line)
    return 1 + len(re.findall(rb"\}\s*\{", outside_strings))


def _cause(error: ValueError) -> str:
    """Reword an error of the json module, which has one error type for all causes."""
    if not isinstance(error, json.JSONDecodeError):
        return "a number has too many digits"
    if error.msg == "Extra data" and error.doc[error.pos - 1] == "\r":
        return "lines end in CR alone; save the file with LF or CRLF"
    if error.msg == "Extra data" and error.doc[error.pos :].strip() == ",":
        return "a comma follows the record"
    return f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
