"""The SQL of `where` and `repeat`. DuckDB parses it, and it may read only a document's columns."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

from dataprep_assets.storage.fingerprint import fingerprint

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

TOKENS = "tokens"
"""The column that holds each document's number of tokens. It hides a field of that name."""
CLUSTER_SIZE = "cluster_size"
"""In `repeat`, a kept document and the copies that dedup has dropped for it."""
SAMPLE_COLUMNS = TRAINED_TOKENS, TURNS = "trained_tokens", "turns"
"""What is counted of an instruct set's samples. These hide fields of the same names."""

Path = tuple[str, ...]

_REFUSED_NODES = {
    "SUBQUERY": "a subquery",
    "WINDOW": "a window function",
    "STAR": "*",
    "POSITIONAL_REFERENCE": "a column's number",
    "PARAMETER": "a parameter",
}
_ARITHMETIC = (*"+-*/%", "abs", "round", "floor", "ceil", "ln", "log", "sqrt", "percentile")
# These depend on chance, the clock or the session. DuckDB's own list also has + and year().
_UNREPEATABLE = re.compile(
    r"random|setseed|(gen_random_)?uuid(v\d)?|now|today|ag[eo]|(get_)?current_\w+|\w+val"
    r"|transaction_timestamp|txid_current|get(env|variable)|pg_\w+|sleep_ms|write_log|stats|version"
)
_LEXEMES = re.compile(
    r"""(?isx) \bE'(?:\\.|[^'])*' | '[^']*' | "[^"]*" | \$(\w*)\$.*?\$\1\$ | --[^\n]* | /\*.*?\*/
    | (?P<call>(?<![\w.])percentile\s*\() | [()]"""
)
"""Quoted texts, comments, the start of a call of `percentile`, and brackets."""


@dataclass(frozen=True)
class Percentile:
    """A call of `percentile`. It is worked out beforehand, as a column."""

    argument: "Condition"
    cuts: tuple[float, ...] = ()
    """The shares that it is compared with."""

    @property
    def column(self) -> str:
        return f"percentile_{fingerprint(self.argument.sql)[:8]}"


@dataclass(frozen=True)
class Condition:
    """An SQL expression. That of `repeat`, or in a `percentile`, gives a number."""

    sql: str
    paths: tuple[Path, ...]
    """The fields that it reads, apart from `tokens`. No path lies below another."""
    numbers: frozenset[str] = frozenset()
    """The fields that it only compares with numbers, or computes with."""
    ranked: tuple[frozenset[str], ...] = ()
    """The groups of fields that it orders against each other, and uses only as numbers."""
    percentiles: tuple[Percentile, ...] = ()
    with_columns: str = ""
    """The SQL with a column in place of each percentile, if it has any."""

    @property
    def fields(self) -> list[str]:
        return [".".join(path) for path in self.paths]

    @property
    def enclosed(self) -> str:
        """Return the condition in brackets. The newline ends any trailing SQL comment."""
        return f"({self.with_columns or self.sql}\n)"


def connect() -> "DuckDBPyConnection":
    """Return a database in memory that can reach no file, network, extension or Python object."""
    import duckdb

    off = ["enable_external_access", "autoinstall_known_extensions", "autoload_known_extensions"]
    connection = duckdb.connect(config={"threads": 1, **dict.fromkeys(off, False)})
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET lock_configuration = true").fetchall()
    return connection


@cache
def parse_condition(sql: str) -> Condition:
    """Check a condition and find its fields. Raise ValueError if it cannot be used."""
    return _with_percentiles(_parsed(sql))


@cache
def parse_number(sql: str) -> Condition:
    """Do the same for an expression that gives a number."""
    _parsed(sql, "expression, such as CASE WHEN score >= 4 THEN 2 ELSE 1 END")
    # A bare field counts as a number only if something is computed with it.
    return _with_percentiles(replace(_parsed(f"({sql}\n) + 0"), sql=sql))


def _with_percentiles(condition: Condition) -> Condition:
    sql, rest, calls = "", condition.sql, list[Percentile]()
    while call := next((match for match in _LEXEMES.finditer(rest) if match["call"]), None):
        depth = 1
        for end in _LEXEMES.finditer(rest, call.end()):
            if end["call"]:
                raise ValueError("a percentile cannot hold another")
            if not (depth := depth + (end[0] == "(") - (end[0] == ")")):
                break
        try:
            calls.append(Percentile(parse_number(rest[call.end() : end.start()].strip())))
        except ValueError:
            raise ValueError(
                "percentile takes one number, as in percentile(score) >= 0.8"
            ) from None
        sql, rest = sql + rest[: call.start()] + calls[-1].column, rest[end.end() :]
    sql += rest
    percentiles = (replace(call, cuts=_cuts(call.column, sql)) for call in dict.fromkeys(calls))
    return replace(condition, percentiles=tuple(percentiles), with_columns=sql if calls else "")


def _cuts(column: str, sql: str) -> tuple[float, ...]:
    """Return the numbers that a percentile's column is compared with."""
    # A number counts only if nothing is computed with it or with the column.
    start, end = r"(?i)(?:^|[(,]|\b(?:and|or|not|when))\s*", r"(?!\s*[-+*/%]|[\w.])"
    number = r"(\d*\.?\d+)"
    forms = (
        rf"{start}{column}\s*[<>]=?\s*{number}{end}",
        rf"{start}{number}\s*[<>]=?\s*{column}{end}",
        rf"{start}{column}\s+(?:not\s+)?between\s+{number}\s+and\s+{number}{end}",
    )
    found = (match.groups() for form in forms for match in re.finditer(form, sql))
    cuts = sorted({float(share) for shares in found for share in shares})
    if cuts and cuts[-1] > 1:
        raise ValueError(f"a percentile is from 0 to 1, so it cannot be compared with {cuts[-1]:g}")
    return tuple(cuts)


def _parsed(
    sql: str, expected: str = "condition, such as score >= 3 AND language = 'en'"
) -> Condition:
    with connect() as connection:
        # Text that parses both bare and in brackets is a single expression.
        for text in (sql, Condition(sql, ()).enclosed):
            ((serialized,),) = connection.execute(
                "SELECT json_serialize_sql(?::VARCHAR)", [f"SELECT 1 WHERE {text}"]
            ).fetchall()
            if (tree := json.loads(serialized))["error"]:
                problem = tree["error_message"].splitlines()[0]
                raise ValueError(f"{problem}. Expected one SQL {expected}")
    clause = tree["statements"][0]["node"]["where_clause"]
    paths = set(uses := Counter(_columns(clause, frozenset())))
    prefixes = {path[:end] for path in paths for end in range(1, len(path) + 1)} | {(TOKENS,)}
    folded = [".".join(prefix).lower() for prefix in prefixes]
    if twice := [name for name in folded if folded.count(name) > 1]:
        raise ValueError(f'"{twice[0]}" is spelled in two ways, which SQL does not tell apart')
    outermost = (p for p in paths if not any(p[:end] in paths for end in range(1, len(p))))
    numeric, nullable = Counter(_numeric_columns(clause)), Counter(_null_tests(clause))
    groups = list(_ordered_columns(clause))
    as_numbers = numeric + nullable + Counter(path for group in groups for path in group)
    only = {path for path in uses if as_numbers[path] == uses[path]}
    return Condition(
        sql,
        tuple(sorted(path for path in outermost if path[0] != TOKENS)),
        frozenset(".".join(path) for path in only if numeric[path]),
        tuple(frozenset(map(".".join, group)) for group in groups if only.issuperset(group)),
    )


def _nodes(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        yield node
    if isinstance(node, dict | list):
        for part in node.values() if isinstance(node, dict) else node:
            yield from _nodes(part)


def _operands(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield a node's operands, replacing `coalesce` and the like by their own operands."""
    named = [node[key] for key in ("left", "right", "input", "lower", "upper") if key in node]
    arguments = [argument.get("expression", argument) for argument in node.get("arguments", ())]
    for operand in (*named, *node.get("children", ()), *arguments):
        picks = operand.get("function_name", "").lower() in ("greatest", "least", "nullif")
        if picks or operand["type"] == "OPERATOR_COALESCE":
            yield from _operands(operand)
        else:
            yield operand


def _operand_columns(node: dict[str, Any]) -> list[Path]:
    return [
        tuple(operand["column_names"]) for operand in _operands(node) if "column_names" in operand
    ]


def _is_number(node: dict[str, Any]) -> bool:
    is_constant = node.get("literal", {}).get("kind") in ("INTEGER", "NUMERIC")
    return is_constant or node.get("column_names") == [TOKENS] or _computes(node)


def _computes(node: dict[str, Any]) -> bool:
    return node.get("class") == "FUNCTION" and node["function_name"].lower() in _ARITHMETIC


def _numeric_columns(clause: Any) -> Iterator[Path]:
    """Yield a column each time that it is computed with, or compared with a number."""
    for node in _nodes(clause):
        compares = str(node.get("type")).startswith("COMPARE_")
        if _computes(node) or (compares and any(map(_is_number, _operands(node)))):
            yield from _operand_columns(node)


def _ordered_columns(clause: Any) -> Iterator[list[Path]]:
    """Yield the columns of each <, > or BETWEEN whose operands are all columns."""
    for node in _nodes(clause):
        if re.match("COMPARE_(LESS|GREATER|(NOT_)?BETWEEN)", str(node.get("type"))):
            columns = _operand_columns(node)
            if len(columns) == len(list(_operands(node))) and (TOKENS,) not in columns:
                yield columns


def _null_tests(clause: Any) -> Iterator[Path]:
    for node in _nodes(clause):
        if node.get("type") in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"):
            yield from _operand_columns(node)


def _columns(node: Any, variables: frozenset[str]) -> Iterator[Path]:
    """Yield the columns in a syntax tree, and raise for a part that reads anything else."""
    if isinstance(node, list):
        yield from (path for part in node for path in _columns(part, variables))
    if not isinstance(node, dict):
        return
    kind = node.get("class")
    if kind in _REFUSED_NODES:
        raise ValueError(f"a condition sees one document at a time, and not {_REFUSED_NODES[kind]}")
    if kind == "FUNCTION" and _UNREPEATABLE.fullmatch(name := node["function_name"].lower()):
        raise ValueError(f"{name}() would not select the same documents in every build")
    if kind == "COLUMN_REF" and node["column_names"][0] not in variables:
        yield tuple(node["column_names"])
    # DuckDB also parses JSON's -> operator as a lambda, but that binds no variable.
    if kind == "LAMBDA" and node.get("syntax_type") != "SINGLE_ARROW":
        variables |= {path[0] for path in _columns(node["lhs"], frozenset())}
    yield from _columns(list(node.values()), variables)
