"""MovieLens in its three layouts, 100K, `::` and CSV, and MovieTweetings, which shares the `::`.

A file's content shows its layout, whatever its name. A `::` file whose item ids are padded with
zeros to seven digits is MovieTweetings. One with `users.dat` beside it is 1M, and any other is read
as 10M. With neither `users.dat` nor `tags.dat`, its scale is 1 to 5 if every rating is whole. In
1M, a user's age is the start of an age band.

The side files of 100K and 1M are Latin-1, unless they have a byte-order mark. All else is UTF-8,
and `--encoding` replaces both. `links.csv`, the tag genome, `u.genre` and `u.info` are not read.
"""

import re
from dataclasses import replace
from functools import partial
from itertools import compress

import pyarrow as pa
import pyarrow.compute as pc

from data_container.formats.draft import Draft
from data_container.tables import validation
from data_container.tables.column_roles import listed
from data_container.tables.files import File
from data_container.tables.rows import Converters, plain
from data_container.tables.text.delimited import Delimited, Dialect
from data_container.tables.text.header import plain_heading
from data_container.tables.timestamps import TimeParser
from data_container.tables.validation import Convert, Scale, text

RATINGS_FILES = ("u.data", "ratings.dat", "ratings.csv")
TWEETED = (0.0, 10.0)
WHOLE_STARS = (1.0, 5.0)
HALF_STARS = (0.5, 5.0)

GENRES_100K = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime"),
    *("Documentary", "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery"),
    *("Romance", "Sci-Fi", "Thriller", "War", "Western"),
)
OCCUPATIONS_1M = (
    *("other", "academic/educator", "artist", "clerical/admin", "college/grad student"),
    *("customer service", "doctor/health care", "executive/managerial", "farmer", "homemaker"),
    *("K-12 student", "lawyer", "programmer", "retired", "sales/marketing", "scientist"),
    *("self-employed", "technician/engineer", "tradesman/craftsman", "unemployed", "writer"),
)

_LATIN_1 = "Latin-1"
_CSV, _PIPED, _COLONED = Dialect(), Dialect(["|"], quoted=False), Dialect(["::"])
_PUBLISHED_HEADER = ["userId", "movieId", "rating", "timestamp"]
_CSV_HEADER = set(map(plain_heading, _PUBLISHED_HEADER))
_PROPERTIES = ("title", "genres", "age", "gender", "occupation", "zip", "tag")
_AGE = validation.optional(validation.whole_numbers, [""])


def read_if_theirs(file: File, source: Delimited, draft: Draft) -> bool:
    """Read a file that starts as MovieLens's do, with the side files beside it."""
    header = list(filter(None, source.headings)) if source.top.has_header else []
    is_foreign = header and not set(map(plain_heading, header)) >= _CSV_HEADER
    if is_foreign or draft.reading.columns or draft.reading.order:
        return False
    files, separator = _Files(file, draft, header), source.top.separator
    rows = map(separator.join, source.top.rows)
    if file.name.lower() == "u.data":
        files.read_100k()
    elif separator == "::":
        files.read_coloned(any(re.fullmatch(r"0\d{6}", each) for each in source.sample(1)))
    elif header:
        files.read_csv()
    elif any(re.match(r"(\d+\t){2}[1-5]\t\d{9}", row) for row in rows):
        files.read_100k()
    else:
        return False
    if unused := [each for each in header if plain_heading(each) not in _CSV_HEADER]:
        draft.notes["unused columns"] = listed(unused)
    return True


class _Files:
    """A ratings file, and the side files beside it."""

    def __init__(self, file: File, draft: Draft, header: list[str]) -> None:
        self._file, self._draft, self._header = file, draft, header
        ids = validation.Ids(draft.reading.exact_ids, whole=True)
        self._pair: Converters = {"user": ids, "item": ids}
        self._time = TimeParser(draft.reading.time_unit, draft.reading.time_format, usual_unit="s")
        self._movie: Converters = {"item": ids, "title": text, "genres": _listed_genres}
        self._tag: Converters = {**self._pair, "tag": text, "time": self._time}

    def read_100k(self) -> None:
        self._ratings("MovieLens 100K", _CSV, WHOLE_STARS)
        texts = dict.fromkeys(("title", "release date", "video date", "URL"), text)
        movie: Converters = {"item": self._pair["item"], **texts, "genres": _flagged_genres}
        self._side("items", "u.item", movie, replace(_PIPED, free_text=5), _LATIN_1)
        person = {"user": self._pair["user"], "age": _AGE, "gender": text, "occupation": text}
        self._side("users", "u.user", {**person, "zip": text}, _PIPED, _LATIN_1)

    def read_coloned(self, has_imdb_ids: bool) -> None:
        """Read MovieTweetings, whose users.dat holds only Twitter's ids, or else 1M or 10M."""
        is_1m = not has_imdb_ids and self._beside("users.dat")
        encoding = _LATIN_1 if is_1m else None
        if has_imdb_ids:
            self._ratings("MovieTweetings", _COLONED, TWEETED)
        else:
            scale = WHOLE_STARS if is_1m else HALF_STARS
            values = self._ratings("MovieLens 1M or 10M", _COLONED, scale).unique().to_pylist()
            if all(map(float.is_integer, values)) and not self._beside("tags.dat"):
                self._draft.facts.scale = WHOLE_STARS
            person = {"user": self._pair["user"], "gender": text, "age": _AGE, "occupation": _jobs}
            self._side("users", "users.dat", {**person, "zip": text}, _COLONED, encoding)
            self._side("interactions", "tags.dat", self._tag, replace(_COLONED, free_text=2))
        self._side("items", "movies.dat", self._movie, replace(_COLONED, free_text=1), encoding)

    def read_csv(self) -> None:
        self._ratings("MovieLens CSV", _CSV, HALF_STARS)
        self._side("items", "movies.csv", self._movie, _CSV)
        self._side("interactions", "tags.csv", self._tag, _CSV)

    def _ratings(self, form: str, dialect: Dialect, scale: Scale) -> pa.ChunkedArray:
        draft = self._draft
        draft.notes["format"], draft.facts.scale = form, scale
        value = partial(validation.ratings, scale=draft.scale)
        # In a file that someone else wrote, small numbers need not be seconds, nor ones ratings.
        is_published = self._header in ([], _PUBLISHED_HEADER)
        time = self._time if is_published else replace(self._time, usual_unit=None)
        columns: dict[str, Convert] = {**self._pair, "value": value, "time": time}
        draft.add(ratings := draft.read_columns(self._file, columns, dialect))
        if not is_published and draft.has_only_ones():
            draft.facts.scale = None
        return ratings["value"]

    def _beside(self, name: str) -> File | None:
        side: File = self._file.parent / name  # type: ignore[operator]
        return side if side.is_file() else None

    def _side(
        self, table: str, name: str, columns: Converters, form: Dialect, encoding: str | None = None
    ) -> None:
        if file := self._beside(name):
            self._draft.tables[table] = self._draft.read_columns(
                file, columns, form, encoding, _described, needs_header=form is _CSV
            )


def _described(rows: pa.Table) -> pa.Table:
    """Turn a side file's rows into records of users or items, or tags into interactions."""
    own = [name for name in _PROPERTIES if name in rows.column_names]
    properties = validation.properties(plain(rows.select(own)).to_pylist())
    if "tag" not in own:
        return pa.table({"id": rows[0], "properties": properties})
    kinds = pa.repeat("tag", rows.num_rows)
    return rows.drop("tag").append_column("kind", kinds).append_column("properties", properties)


def _listed_genres(texts: pa.Array) -> pa.Array:
    lists = (each.split("|") for each in texts.to_pylist())
    genres = [[name for name in each if name not in ("", "(no genres listed)")] for each in lists]
    return pa.array(genres, pa.list_(pa.string()))


def _flagged_genres(texts: pa.Array) -> pa.Array:
    are_flags = validation.matching(texts, r"^[01]( *\| *[01]){18}[ |]*$")
    validation.require(are_flags, texts, "{} is not 19 genre flags, each 0 or 1. Correct the line.")
    flags = (map(int, re.findall("[01]", each)) for each in texts.to_pylist())
    return pa.array([list(compress(GENRES_100K, each)) for each in flags], pa.list_(pa.string()))


def _jobs(texts: pa.Array) -> pa.Array:
    codes = pc.index_in(texts, pa.array([str(code) for code in range(len(OCCUPATIONS_1M))]))
    problem = "the occupation {} is not from 0 to 20. Correct it."
    validation.require(codes.is_valid(), texts, problem)
    return pa.array(OCCUPATIONS_1M).take(codes)
