"""Values that are typed or pasted as a list, with no header."""

import re

from estimand.api.tables.header import looks_numeric

# A comma between digits is a decimal mark where something else parts the values.
_BETWEEN_VALUES = re.compile(r"[,;]?\s+|;")
_R_VECTOR = re.compile(r"c\(([^()]*)\)")
# A longer text is a column, and is not split further to find that out.
_LONGEST_RUN_OF_LINES = 200
# Characters. A shorter word of two letters may be a label, where a longer one is a run of tosses.
_SHORTEST_RUN = 5


def as_column(text: str) -> str | None:
    """One value a line under the name `column 1`, if `text` is a list and not a table."""
    text = text.strip()
    if vector := _R_VECTOR.fullmatch(text):
        text = vector[1]
    lines = re.split(r"[\r\n]+", text, maxsplit=_LONGEST_RUN_OF_LINES)
    if len(lines) > _LONGEST_RUN_OF_LINES:
        return None
    rows = [_values(line.strip(" [],;")) for line in lines]
    values = [value.strip("\"'") for row in rows for value in row]
    if _is_run(values):
        values = list("".join(values))
    elif len(lines) == 1:
        # One line of distinct words is a header with no rows.
        if len(set(values)) == len(values) and not any(map(looks_numeric, values)):
            return None
    elif not _is_ragged(lines, rows):
        return None
    # An empty line would be skipped, and the missing value with it.
    return "\n".join(["column 1", *(value or "NA" for value in values)])


def _values(line: str) -> list[str]:
    values = _BETWEEN_VALUES.split(line)
    return values if len(values) > 1 else line.split(",")


def _is_ragged(lines: list[str], rows: list[list[str]]) -> bool:
    """Lines of numbers of unequal length, which are neither a table nor 1 200 above 950."""
    if all(map(looks_numeric, lines)) or "\t" in lines[0] or len(set(map(len, rows))) == 1:
        return False
    return all(looks_numeric(value) for row in rows for value in row)


def _is_run(values: list[str]) -> bool:
    """Tosses written without spaces, as HTTHTTHT or 0110100."""
    joined = "".join(values)
    if max(map(len, values)) < _SHORTEST_RUN or len(set(joined)) > 2:
        return False
    return joined.isalpha() or (len(values) == 1 and set(joined) <= {"0", "1"})
