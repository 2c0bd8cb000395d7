"""What the headers of Book-Crossing and of Last.fm's play counts leave unsaid."""

from data_container.formats.draft import Draft
from data_container.tables.files import File, first_bytes
from data_container.tables.rows import TableSource
from data_container.tables.text.header import plain_heading

_BOOK_CROSSING, _LAST_FM = {"userid", "isbn", "bookrating"}, {"userid", "artistid", "weight"}


def settle_encoding(file: File, draft: Draft) -> None:
    if first_bytes(file).splitlines()[:1] == [b'"User-ID";"ISBN";"Book-Rating"']:
        draft.assume(encoding=draft.reading.encoding or "Latin-1")


def settle(source: TableSource, draft: Draft) -> list[str]:
    """Fill in the options that a known set needs. Returns the ratings that mean "not rated"."""
    reading, headings = draft.reading, set(map(plain_heading, source.headings)) - {""}
    if headings in (_BOOK_CROSSING, _LAST_FM) and not reading.order:
        draft.assume(order="shuffle")
        draft.notes["order"] = "this set has no times, so its rows are shuffled"
    if headings == _LAST_FM:
        draft.assume(columns={"rating": ""} | reading.columns)
    zero_is_rating = reading.scale[0] <= 0 if reading.scale else "rating" in reading.columns
    if zero_is_rating or not headings >= _BOOK_CROSSING:
        return []
    draft.notes["zeros"] = "interactions, since 0 marks a book that was read but not rated"
    return ["0", "0.0"]
