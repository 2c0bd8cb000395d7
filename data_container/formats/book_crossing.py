"""What Book-Crossing's ratings file leaves unsaid: that it is Latin-1, and that it has no times."""

from msgspec import structs

from data_container.formats.draft import Draft
from data_container.tables.files import File, first_bytes
from data_container.tables.rows import TableSource
from data_container.tables.text.header import plain_heading


def settle_encoding(file: File, draft: Draft) -> None:
    if first_bytes(file).splitlines()[:1] == [b'"User-ID";"ISBN";"Book-Rating"']:
        draft.reading = structs.replace(draft.reading, encoding=draft.reading.encoding or "Latin-1")


def settle_order(source: TableSource, draft: Draft) -> None:
    if set(map(plain_heading, source.headings)) - {""} != {"userid", "isbn", "bookrating"}:
        return
    if not draft.reading.order:
        draft.reading = structs.replace(draft.reading, order="shuffle")
        draft.notes["order"] = "Book-Crossing has no times, so its rows are shuffled"
    if not draft.reading.scale and "rating" not in draft.reading.columns:
        draft.notes["zeros"] = (
            "read as the lowest rating, though in Book-Crossing 0 marks a book that was not rated. "
            "--scale 1,10 --skip-bad-rows leaves those rows out"
        )
