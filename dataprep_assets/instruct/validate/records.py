"""Takes the records of a block through cleaning and the checker."""

from collections.abc import Iterator

from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.records import ID_FIELD, Block
from dataprep_assets.engine.cache.entries import Reject
from dataprep_assets.instruct.convert.padding import restore_row
from dataprep_assets.instruct.findings import FaultError
from dataprep_assets.instruct.templates.jinja.limits import LimitError
from dataprep_assets.instruct.validate.cleaner import cleaners_of
from dataprep_assets.instruct.validate.examine import RecordChecker, Sample


def examined(
    block: Block, checker: RecordChecker, cleaned_by: TextRule | None
) -> Iterator[tuple[int, object, Sample | FaultError]]:
    """Yield each record's line, id and result, and add the faults to the block's rejects."""
    cleaners = cleaners_of(block, cleaned_by) if cleaned_by else {}
    for line, record in zip(block.lines, block.records, strict=True):
        if block.from_table and not checker.options.pretraining:
            # A column that is named may be null in some rows.
            named = (name for name in checker.options.columns.values() if name in record)
            record = dict.fromkeys(named) | restore_row(record, block.schema)
        name = cleaned_by.as_id(record, ID_FIELD) if cleaned_by else record.get(ID_FIELD)
        try:
            yield line, name, checker.examine(record, block.sources.get(line), cleaners.get(line))
        except FaultError as fault:
            block.rejects.append(Reject(line, str(fault), fault.rule))
            yield line, name, fault
        except LimitError as error:
            raise type(error)(f"line {line}: {error}") from None
