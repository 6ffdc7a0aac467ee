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


def parse_frames(frames: Frames, exact: bool = False, keep: bool = False) -> Block:
    """Parse records, keeping the lines if `keep`. Unless `exact`, ints over 64 bits may round."""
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
                record = _parse_as_python(data, line, frames.by_line)
            block.add(line, record)
            if keep and frames.by_line:
                block.sources[line] = data
        except BadRecordError as error:
            # Each of several records that were run together counts against max_rejected.
            for _ in range(1 if keep or data is None else _records_in(data)):
                block.reject(line, error)
    return block


def _parse_as_python(data: bytes, line: int, by_line: bool) -> dict[str, Any]:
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
        reason = f"invalid JSON ({_cause(error)})"
        if not by_line and re.search(rb"\}\s*,?\s*\{", data):
            # One reject must not stand for many records that a stray quote has run together.
            raise RefusedError(
                f"record {line}: {reason}, and it is unclear where the next begins."
            ) from None
        raise BadRecordError(reason) from None
    if type(record) is not dict:
        kind = _TYPE_NAMES.get(type(record), "a number")
        raise NotAnObjectError(f"the record is {kind}, not a JSON object")
    return record


def _records_in(line: bytes) -> int:
    """Count the JSON objects that have been run together on one line."""
    outside_strings = re.sub(rb'"(?:[^"\\]++|\\.)*+"', b"", line)
    return 1 + len(re.findall(rb"\}\s*\{", outside_strings))


def _cause(error: ValueError) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return "a number has too many digits"
    if error.msg == "Extra data" and error.doc[error.pos - 1] == "\r":
        return "lines end in CR alone; save the file with LF or CRLF"
    if error.msg == "Extra data" and error.doc[error.pos :].strip() == ",":
        return "a comma follows the record"
    return f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
