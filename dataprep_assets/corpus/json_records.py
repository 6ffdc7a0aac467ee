"""Parses the records of JSON files."""

import json
import re
from codecs import BOM_UTF8
from typing import Any

import orjson

from dataprep_assets.corpus.framing import Frames
from dataprep_assets.corpus.records import TOO_LARGE, BadRecordError, Block
from dataprep_assets.errors import RefusedError
from dataprep_assets.storage.receipts import Reject

_KINDS = {list: "an array", str: "a string", bool: "true or false", type(None): "null"}


def parse_frames(frames: Frames) -> Block:
    block = Block()
    for line, data in enumerate(frames.records, frames.first):
        try:
            if data is None:
                raise BadRecordError(TOO_LARGE)
            try:
                record = orjson.loads(data)
            except orjson.JSONDecodeError:
                if not data.removeprefix(BOM_UTF8).strip():
                    continue
                record = _parse_leniently(data, line, frames.by_line)
            if type(record) is not dict:
                kind = _KINDS.get(type(record), "a number")
                raise BadRecordError(f"the record is {kind}, not a JSON object")
            if type(record.get("id")) is float:
                # orjson rounds integers beyond 64 bits.
                record = _parse_leniently(data, line, frames.by_line)
            block.add(line, record)
        except BadRecordError as error:
            block.rejects.append(Reject(line, str(error)))
    return block


def _parse_leniently(data: bytes, line: int, by_line: bool) -> Any:
    """Takes what orjson will not, but real corpora hold: NaN, a BOM, an unpaired surrogate."""
    try:
        return json.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise BadRecordError(
            f"invalid UTF-8 (byte 0x{error.object[error.start]:02x} at offset {error.start})"
        ) from None
    except RecursionError:
        raise BadRecordError("the record is nested too deeply") from None
    except json.JSONDecodeError as error:
        reason = f"invalid JSON ({error.msg.removesuffix(' at')} at character {error.pos + 1})"
    except ValueError:
        reason = "invalid JSON (a number has too many digits)"
    if not by_line and re.search(rb"\}\s*,?\s*\{", data):
        # One reject must not stand for many records that a stray quote has run together.
        raise RefusedError(f"record {line}: {reason}, and it is unclear where the next begins.")
    raise BadRecordError(reason)
