"""`read_as: csv`: each row below the header is a record, whose line is where the row starts."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from dataprep_assets.corpus.decoding import decoded, text_lines
from dataprep_assets.corpus.formats.decompress import CHUNK
from dataprep_assets.corpus.records import BadRecordError, Block, LazyBlock
from dataprep_assets.errors import RefusedError
from dataprep_assets.report.wording import counted
from dataprep_assets.storage.inputs import Format

MAX_CELL_CHARACTERS = 64 << 20
MAX_COLUMNS = 1_000_000
_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_HEAD_LINES, _HEAD_CHARACTERS = 30, 16 << 20
_SPACED = re.compile(r" +\S(.*\S)?")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n')

_Row = tuple[int, list[str]]


class _TooWideError(RefusedError):
    """A row is past the limits, whatever the rest of the file is like."""


@dataclass(frozen=True)
class _Dialect:
    separator: str
    quotes: bool
    spaced: bool = False
    """Whether a space follows each separator, as people type it."""

    def rows(self, lines: Iterable[str], first: int) -> Iterator[_Row]:
        """Yield the rows that have any content, each with the number of its first line."""
        line, row = first, list[str]()

        def limited() -> Iterator[str]:
            """Count a long row's cells before the parser makes a string of each."""
            size, cells, in_quotes = 0, 1, False
            for text in lines:
                size, cells, in_quotes = (size, cells, in_quotes) if row else (0, 1, False)
                row.append(text)
                if (size := size + len(text)) > MAX_COLUMNS:
                    for part in row:
                        separators, in_quotes = self._separators(part, in_quotes)
                        cells += separators
                    row[:] = [""]
                if cells > MAX_COLUMNS or size > 4 * MAX_CELL_CHARACTERS:
                    raise _TooWideError(
                        f"line {line}: the row has over {MAX_COLUMNS:,} cells, or 256 MB."
                    )
                yield text

        reader = csv.reader(
            limited(),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            # Otherwise a stray quote would silently run many rows together.
            strict=True,
        )
        try:
            for cells in reader:
                row.clear()
                if any(map(str.strip, cells)):
                    yield line, cells
                line = first + reader.line_num
        except csv.Error as error:
            raise RefusedError(f"line {line}: {_cause(str(error))}") from None

    def _separators(self, text: str, in_quotes: bool) -> tuple[int, bool]:
        """Return the number of separators outside quotes, and whether the text ends in quotes."""
        count = 0
        for start in range(0, len(text), CHUNK):
            part = text[start : start + CHUNK]
            pieces = part.split('"') if self.quotes else [part]
            count += "".join(pieces[in_quotes::2]).count(self.separator)
            in_quotes ^= len(pieces) % 2 == 0
        return count, in_quotes


def _cause(error: str) -> str:
    if "field limit" in error:
        return "a cell has over 64M characters, or a quote never closes."
    if "new-line" in error:
        return "a carriage return lies in a cell without quotes."
    what = "a quote never closes" if "end of data" in error else "text follows a closing quote"
    return (
        f'{what}. The file is truncated, or a quote in a cell is not doubled as "". If its cells '
        "are never quoted, set csv_quotes: false."
    )


@dataclass(frozen=True)
class _Header:
    dialect: _Dialect
    line: int
    cells: list[str]


def csv_blocks(
    chunks: Iterator[bytes], kind: Format, text_fields: Collection[str]
) -> Iterator[LazyBlock]:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    lines = _lines(chunks, kind)
    head, separators = _head(lines), kind.csv_separator or _SEPARATORS
    if head and (hint := _EXCEL_HINT.fullmatch(head[0])):
        head[0], separators = "\n", kind.csv_separator or hint[1]
    dialects = [_Dialect(one, kind.csv_quotes is not False) for one in separators]
    if not (header := _find_header(head, dialects, text_fields)):
        return
    names, dialect = _names(header.cells, text_fields), header.dialect
    if len(names) == 1:
        # With one column, a spreadsheet quotes only the separator of its own locale.
        dialect = replace(dialect, separator=_NO_SEPARATOR)
    rows = dialect.rows(chain(head[header.line - 1 :], lines), header.line)
    block, size, repeated = Block(untyped=True), 0, next(rows)[1]
    for line, text in enumerate(head[: header.line - 1], 1):
        if text.strip(f"{_SEPARATORS} \n"):
            block.skip(line, "title line")
    least = max((at for at, name in enumerate(names, 1) if name), default=0)
    for line, cells in rows:
        if cells == repeated and len(cells) > 1:
            block.skip(line, "repeated header")
        else:
            _add(block, line, cells, names, least)
        if (size := size + sum(map(len, cells)) + 32 * len(cells)) >= CHUNK:
            yield partial(replace, block)
            block, size = Block(untyped=True), 0
    yield partial(replace, block)


def _lines(chunks: Iterator[bytes], kind: Format) -> Iterator[str]:
    for frames in text_lines(chunks, kind):
        for line, data in enumerate(frames.records, frames.first):
            if data is None or len(data) > 4 * MAX_CELL_CHARACTERS:
                raise RefusedError(f"line {line} is over 256 MB.")
            yield data.removeprefix(BOM_UTF8).decode(errors="surrogateescape") + "\n"


def _head(lines: Iterator[str]) -> list[str]:
    """Take the lines among which the header must be. Blank ones do not count."""
    head, filled, size = [], 0, 0
    for line in lines:
        head.append(line)
        filled, size = filled + bool(line.strip(f"{_SEPARATORS} \n")), size + len(line) + 64
        if filled == _HEAD_LINES or size > _HEAD_CHARACTERS:
            break
    return head


def _find_header(
    head: list[str], dialects: list[_Dialect], text_fields: Collection[str]
) -> _Header | None:
    """Return the first row that names a text field, or else the first row, as most cells."""
    wanted, named, firsts = {name.casefold() for name in text_fields}, [], []
    for dialect in dialects:
        widest = 0
        # The head may end inside a cell, and a wrong separator may put text after a quote.
        try:
            for line, cells in dialect.rows(head, 1):
                spaced = len(cells) > 1 and all(map(_SPACED.fullmatch, cells[1:]))
                header = _Header(replace(dialect, spaced=spaced), line, cells)
                filled = {_name(cell).casefold() for cell in cells} - {""}
                firsts += [] if widest else [header]
                # A title has fewer cells than the header below it. A row of data has not.
                if len(filled) > widest and filled & wanted:
                    named.append(header)
                    break
                # pandas gives its index column no name.
                has_index = len(cells) > 1 and not cells[0] and all(cells[1:])
                widest = max(widest, len(cells) - cells.count("") + has_index)
        except RefusedError as error:
            if isinstance(error, _TooWideError) and not widest:
                raise
    if not firsts and any(line.strip(f'{_SEPARATORS} \n"') for line in head):
        next(dialects[0].rows(head, 1), None)  # This raises with the cause.
    return min(named or firsts, key=lambda one: (one.line, -len(one.cells)), default=None)


def _name(cell: str) -> str:
    return cell.strip().strip('"').encode(errors="replace").decode()


def _names(cells: list[str], text_fields: Collection[str]) -> list[str]:
    """Return the columns' names. A text field is found whatever its case."""
    names = list(map(_name, cells))
    spelled = {name.casefold(): name for name in [*text_fields, "id"] if name not in names}
    names = [spelled.get(name.casefold(), name) for name in names]
    seen = set()
    for at, name in enumerate(names):
        if name and name in seen:
            if name in text_fields:
                raise RefusedError(f'the header has two columns named "{name}".')
            names[at] = f"{name}_{at + 1}"
        seen.add(names[at])
    return names


def _add(block: Block, line: int, cells: list[str], names: list[str], least: int) -> None:
    """Add a row. It needs `least` cells, since the header may end in columns without names."""
    try:
        if len(cells) < least or any(map(str.strip, cells[len(names) :])):
            raise BadRecordError(
                f"the row has {counted(len(cells), 'cell')}, and the header {len(names):,}. A cell "
                "with a separator or a line break in it needs quotes"
            )
        for cell in (cell for cell in cells if not cell.isascii()):
            decoded(cell.encode(errors="surrogateescape"))
        block.add(line, {name: cell for name, cell in zip(names, cells, strict=False) if name})
    except BadRecordError as error:
        block.reject(line, error)
