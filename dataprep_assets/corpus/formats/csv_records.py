"""`read_as: csv`: each row below the header is a record, whose line is where the row starts."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, filterfalse

from dataprep_assets.corpus.decoding import check_decoded
from dataprep_assets.corpus.formats.decompress import CHUNK
from dataprep_assets.corpus.formats.line_records import BOM, text_lines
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
    """A row exceeds the limit on cells or on size."""


@dataclass(frozen=True)
class _CsvDialect:
    separator: str
    quotes: bool
    spaced: bool = False
    """Whether a space follows each separator, as people type it."""

    def rows(self, lines: Iterable[str], first: int) -> Iterator[_Row]:
        """Yield the rows that have any content, each with the number of its first line."""
        line, row_lines = first, list[str]()

        def limited() -> Iterator[str]:
            """Yield the lines, but refuse a row of too many cells before the parser builds it."""
            size, cells, in_quotes = 0, 1, False
            for text in lines:
                if not row_lines:
                    size, cells, in_quotes = 0, 1, False
                row_lines.append(text)
                if (size := size + len(text)) > MAX_COLUMNS:
                    for part in row_lines:
                        separators, in_quotes = self._separators(part, in_quotes)
                        cells += separators
                    row_lines[:] = [""]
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
                row_lines.clear()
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
    """Reword an error of the csv module, which has one error type for all causes."""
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
class _HeaderRow:
    dialect: _CsvDialect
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
    dialects = [_CsvDialect(separator, kind.csv_quotes is not False) for separator in separators]
    if not (header := _find_header(head, dialects, text_fields)):
        return
    names, dialect = _names(header.cells, text_fields), header.dialect
    if len(names) == 1:
        # A spreadsheet quotes only its own locale's separator, so in a file of one column
        # the other separators are part of the text.
        dialect = replace(dialect, separator=_NO_SEPARATOR)
    rows = dialect.rows(chain(head[header.line - 1 :], lines), header.line)
    block, size, header_cells = Block(untyped=True), 0, next(rows)[1]
    for line, text in enumerate(head[: header.line - 1], 1):
        if text.strip(f"{_SEPARATORS} \n"):
            block.skip(line, "title line")
    min_cells = max((at for at, name in enumerate(names, 1) if name), default=0)
    for line, cells in rows:
        if cells == header_cells and len(cells) > 1:
            block.skip(line, "repeated header")
        else:
            _add(block, line, cells, names, min_cells)
        if (size := size + sum(map(len, cells)) + 32 * len(cells)) >= CHUNK:
            yield partial(replace, block)
            block, size = Block(untyped=True), 0
    yield partial(replace, block)


def _lines(chunks: Iterator[bytes], kind: Format) -> Iterator[str]:
    for frames in text_lines(chunks, kind):
        for line, text in enumerate(frames.records, frames.first):
            if text is None:
                raise RefusedError(f"line {line} is over 256 MB.")
            yield text.removeprefix(BOM) + "\n"


def _head(lines: Iterator[str]) -> list[str]:
    """Return the first lines, in which the header is looked for. Blank lines do not count."""
    head, filled, size = [], 0, 0
    for line in lines:
        head.append(line)
        filled, size = filled + bool(line.strip(f"{_SEPARATORS} \n")), size + len(line) + 64
        if filled == _HEAD_LINES or size > _HEAD_CHARACTERS:
            break
    return head


def _find_header(
    head: list[str], dialects: list[_CsvDialect], text_fields: Collection[str]
) -> _HeaderRow | None:
    """Return the header: the first row that names a text column, or else the first row.

    If several separators give a header on the same line, the one that gives most cells is taken.
    """
    wanted, naming_text, first_rows = {name.casefold() for name in text_fields}, [], []
    for dialect in dialects:
        widest = 0
        # The head may end inside a cell, and a wrong separator may put text after a quote.
        try:
            for line, cells in dialect.rows(head, 1):
                spaced = len(cells) > 1 and all(map(_SPACED.fullmatch, cells[1:]))
                header = _HeaderRow(replace(dialect, spaced=spaced), line, cells)
                filled = {_name(cell).casefold() for cell in cells} - {""}
                if not widest:
                    first_rows.append(header)
                # A header is wider than the titles above it. A data row that happens to spell
                # a text field is no wider than the header above it.
                if len(filled) > widest and filled & wanted:
                    naming_text.append(header)
                    break
                # pandas gives its index column no name.
                has_index = len(cells) > 1 and not cells[0] and all(cells[1:])
                widest = max(widest, len(cells) - cells.count("") + has_index)
        except _TooWideError:
            if not widest:
                raise
        except RefusedError:
            continue
    if not first_rows and any(line.strip(f'{_SEPARATORS} \n"') for line in head):
        next(dialects[0].rows(head, 1), None)  # This raises with the cause.
    return min(naming_text or first_rows, key=lambda row: (row.line, -len(row.cells)), default=None)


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


def _add(block: Block, line: int, cells: list[str], names: list[str], min_cells: int) -> None:
    """Add a row. It needs `min_cells` cells, since the header may end in columns without names."""
    try:
        if len(cells) < min_cells or any(map(str.strip, cells[len(names) :])):
            raise BadRecordError(
                f"the row has {counted(len(cells), 'cell')}, and the header {len(names):,}. A cell "
                "with a separator or a line break in it needs quotes"
            )
        for cell in filterfalse(str.isascii, cells):
            check_decoded(cell)
        block.add(line, {name: cell for name, cell in zip(names, cells, strict=False) if name})
    except BadRecordError as error:
        block.reject(line, error)
