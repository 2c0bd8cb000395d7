"""Book-Crossing's ratings, which have no times and were published in Latin-1."""

import re

from msgspec import structs

from data_container.formats import tabular
from data_container.formats.draft import Draft
from data_container.tables.files import File, first_bytes

_HEADER = re.compile(rb'\W*User-ID\W+ISBN\W+Book-Rating"? *[\r\n]')
_AS_PUBLISHED = b'"User-ID";"ISBN";"Book-Rating"'


def recognises(path: File) -> bool:
    return bool(_HEADER.match(first_bytes(path)))


def read(path: File, draft: Draft) -> None:
    given = draft.reading
    encoding = "Latin-1" if first_bytes(path).startswith(_AS_PUBLISHED) else None
    draft.reading = structs.replace(
        given, encoding=given.encoding or encoding, order=given.order or "shuffle"
    )
    tabular.read(path, draft)
    if not given.order:
        draft.notes["order"] = "Book-Crossing has no times, so its rows are shuffled"
    if not given.scale and "rating" not in given.columns:
        draft.notes["zeros"] = (
            "read as the lowest rating, though in Book-Crossing 0 marks a book that was not rated. "
            "--scale 1,10 --skip-bad-rows leaves those rows out"
        )
