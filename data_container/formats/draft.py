"""The steps that every format shares, from its checked rows to a log."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Meta, Struct, structs

from data_container.errors import InputError
from data_container.log.build import build_log
from data_container.log.hashing import derive_seed, hash_texts, mix
from data_container.log.log import Log
from data_container.options import Reading, TimeUnit
from data_container.support.arrays import Hashes, Ints, whole
from data_container.tables.column_roles import listed, one_of
from data_container.tables.files import File
from data_container.tables.rows import BadRows, Converters, Finish
from data_container.tables.side_tables import read_side_tables
from data_container.tables.text.delimited import Delimited, Dialect
from data_container.tables.text.header import plain_heading
from data_container.tables.validation import ANY_SCALE, END_OF_TIME, Scale

KEY = "replaybench"
"""What `Metadata` is called in a file."""
PLAIN_KIND = "interaction"
"""The kind of every row in a table with neither ratings nor kinds."""
_STEP_MS = 1000
_OTHER_NAMES = {
    "user": ("userid", "group"),
    "item": ("movieid", "itemid", "movie"),
    "value": ("rating",),
    "time": ("timestamp",),
    "zip": ("zipcode",),
}


class Metadata(Struct, omit_defaults=True):
    """What a log knows beyond its events. `convert` writes it beside them, so nothing is lost."""

    scale: Scale | None = None
    synthetic: bool = False
    cut: Annotated[int, Meta(ge=0, le=END_OF_TIME)] | None = None
    relevant_kinds: tuple[str, ...] = ()
    time_unit: TimeUnit | None = None
    """Only in Idomaar's files, whose format leaves it open."""

    @classmethod
    def of(cls, log: Log) -> Self:
        usual = log.feedback[1:].all() and not log.is_rating.any()
        kinds = None if usual else log.relevant_kinds
        return cls(log.scale, log.synthetic, log.cut, tuple(kinds or ()))


@dataclass
class Draft:
    """A log while its files are being read. A format fills it in, and `load` builds it."""

    name: str
    reading: Reading
    facts: Metadata = field(default_factory=Metadata)
    notes: dict[str, str] = field(default_factory=dict)
    """These become `read_as`."""
    tables: dict[str, pa.Table] = field(default_factory=dict)
    """Named as the arguments of `build_log`."""

    def __post_init__(self) -> None:
        self.bad_rows = BadRows(self.reading.skip_bad_rows)

    @property
    def scale(self) -> Scale:
        """The scale that ratings must be on, as far as it is known."""
        return self.reading.scale or self.facts.scale or ANY_SCALE

    def assume(self, **options: Any) -> None:
        """Go on as if these reading options had been given."""
        self.reading = structs.replace(self.reading, **options)

    def read_columns(
        self,
        file: File,
        columns: Converters,
        dialect: Dialect,
        encoding: str | None = None,
        finish: Finish = lambda table: table,
        needs_header: bool = False,
    ) -> pa.Table:
        """Read the columns that a format fixes, in their order or in that of a full header."""

        def found(cells: list[str]) -> dict[str, list[int]]:
            known = {name: (plain_heading(name), *_OTHER_NAMES.get(name, ())) for name in columns}
            plain = list(enumerate(map(plain_heading, cells)))
            return {name: [n for n, cell in plain if cell in known[name]] for name in columns}

        encoding, dialect = self.reading.encoding or encoding, replace(dialect, width=len(columns))
        source = Delimited(file, encoding, lambda cells: all(found(cells).values()), dialect)
        places = {name: place for place, name in enumerate(columns)}
        if source.top.has_header:
            headed = found(source.top.rows[0])
            places = {name: one_of(name, headed[name], source) for name in columns}
        elif needs_header:
            raise source.error(f"expected a header that names {listed(list(columns))}. Add it.")
        return self.bad_rows.good_rows(source.parts(places, columns, finish))

    def add(self, rows: pa.Table) -> None:
        """Take rows as ratings or, where they have no value, as interactions."""
        if "time" not in rows.column_names:
            rows = rows.append_column("time", pa.array(self.made_up_times(rows)))
        if "value" in rows.column_names:
            if not rows["value"].null_count:
                self.tables["ratings"] = rows
                return
            self.tables["ratings"] = rows.filter(rows["value"].is_valid())
            rows = rows.filter(rows["value"].is_null())
        for name, value in (("kind", PLAIN_KIND), ("properties", "{}")):
            if name not in rows.column_names:
                zeros = np.zeros(len(rows), np.int32)
                rows = rows.append_column(name, pa.DictionaryArray.from_arrays(zeros, [value]))
        self.tables["interactions"] = rows

    def made_up_times(self, rows: pa.Table) -> Ints:
        """A time for each row as `--order` says, one second a step from the start of 1970.

        A shuffle sorts by a hash of `user`, `item` and `--order-seed`, so all events of one user on
        one item share a step.
        """
        if self.reading.order is None:
            raise InputError(
                f"{self.name} has no times. Give --order file if its rows are in the order they "
                "happened, or else --order shuffle."
            )
        if self.reading.order == "file":
            return np.arange(rows.num_rows) * _STEP_MS
        seed = derive_seed(self.reading.order_seed, "shuffle")
        draw = mix(seed, _hashes(rows["user"]), _hashes(rows["item"]))
        return np.unique(draw, return_inverse=True)[1] * _STEP_MS

    def has_only_ones(self) -> bool:
        """Whether the data is a log of clicks that are written as ratings of 1."""
        ratings, *others = map(self.tables.get, ("ratings", "interactions", "questions"))
        return bool(ratings and not any(others) and pc.all(pc.equal(ratings["value"], 1)).as_py())

    def build(self) -> Log:
        """Add the side tables, and make the log. Without a scale, it has the ratings' range."""
        reading, facts = self.reading, self.facts
        self.tables |= read_side_tables(reading, self.tables.values(), self.bad_rows)
        scale, kinds = reading.scale or facts.scale, reading.relevant_kind or facts.relevant_kinds
        if not scale and "rating" not in kinds and self.has_only_ones():
            self.add(self.tables.pop("ratings").drop_columns("value"))
            self.notes["rating column"] = "all ones, so the data is read as unrated"
        log = build_log(self.name, cut=facts.cut, synthetic=facts.synthetic, **self.tables)
        if self.tables.get("ratings") and (scale or not kinds):
            log = log.on_scale(scale)
            if not scale:
                self.notes["scale"] = "from the lowest to the highest rating; --scale changes it"
        if skipped := self.bad_rows.summary():
            self.notes["skipped rows"] = skipped
        return replace(log.judged_by(kinds) if kinds else log, read_as=self.notes)


def _hashes(ids: pa.ChunkedArray) -> Hashes:
    coded = whole(pc.dictionary_encode(ids))
    hashes: Hashes = hash_texts(coded.dictionary.cast(pa.string()))[coded.indices.to_numpy()]
    return hashes
