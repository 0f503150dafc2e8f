"""Dates as people and spreadsheets write them in a table's column."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date, datetime

from segcert.io.tables import Row, Table

_TIME_OR_ORDINAL = re.compile(r"[t\s]+\d{1,2}:\d\d.*|(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b")
_PLAIN = (
    "%Y %m %d", "%Y %b %d", "%d %b %Y", "%d %B %Y", "%d %b %y", "%b %d %Y", "%B %d %Y",
    "%A %B %d %Y", "%A %d %B %Y",
)  # fmt: skip
_DAY_FIRST, _MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")


class DateColumn:
    """Reads one column. 03/04/2024 goes by the column's other dates, and is never guessed."""

    def __init__(self, table: Table, column: str) -> None:
        self.column = column
        texts = {row.cells.get(column, "") for row in table.rows}
        fits = {(bool(_parse(text, _DAY_FIRST)), bool(_parse(text, _MONTH_FIRST))) for text in texts}
        day_first, month_first = (True, False) in fits, (False, True) in fits
        self._orders = [_DAY_FIRST, _MONTH_FIRST]
        if day_first != month_first:
            self._orders = [_DAY_FIRST if day_first else _MONTH_FIRST]

    def read(self, row: Row) -> date | None:
        if row.is_missing(self.column):
            return None
        text = row.text(self.column)
        readings = {day for order in self._orders if (day := _parse(text, _PLAIN + order))}
        if len(readings) == 1:
            return readings.pop()
        problem = "which could have its day or its month first" if readings else "which is no whole date"
        raise row.error(f"{self.column} is {text!r}, {problem}. Write dates as YYYY-MM-DD.")


def _parse(text: str, formats: tuple[str, ...]) -> date | None:
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", _TIME_OR_ORDINAL.sub("", text.casefold()))
    words = " ".join(re.findall(r"[a-z]+|\d+", text))
    for layout in formats:
        with suppress(ValueError):
            return datetime.strptime(words, layout).date()
    return None
