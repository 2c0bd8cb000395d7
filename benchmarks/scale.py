"""32 million ratings from a CSV file to scores, and a tenth of them, on either feed."""

import tempfile
from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from benchmarks import BenchmarkRow, say, seconds_and_gb
from data_container.load import load

RATINGS = 32_000_000
MOST_GB = 4
MOST_GROWTH = 12
FEEDS = {"direct": [], "Kafka": ["--kafka", "local"]}


def rows(movielens: str) -> list[BenchmarkRow]:
    found = []
    with tempfile.TemporaryDirectory() as folder:
        files = {size: Path(folder, f"{size}.csv") for size in (RATINGS // 10, RATINGS)}
        for size, path in files.items():
            _write_sample(path, size)
        for feed, options in FEEDS.items():
            say(f"Replaying on the {feed} feed")
            (tenth_s, tenth_gb), (whole_s, whole_gb) = (measure(f, options) for f in files.values())
            found.append(
                BenchmarkRow(
                    f"{RATINGS:,} ratings, file to scores with `popular`, {feed} feed",
                    f"{whole_s:.0f} s, {whole_gb:.2f} GB",
                    f"a tenth: {tenth_s:.0f} s, {tenth_gb:.2f} GB",
                    f"{whole_s / tenth_s:.1f}× the time",
                    f"under {MOST_GB} GB and {MOST_GROWTH}×",
                    whole_gb < MOST_GB and whole_s < MOST_GROWTH * tenth_s,
                )
            )
    return found


def _write_sample(path: Path, ratings: int) -> None:
    log = load(f"sample:{ratings}")
    ids = {"user": log.users.take(log.user), "item": log.items.take(log.item)}
    columns = {name: column.cast("int32") for name, column in ids.items()}
    csv.write_csv(pa.table(columns | {"rating": log.value, "time": log.time // 1000}), path)


def measure(data: Path, options: list[str]) -> tuple[float, float]:
    """The seconds, and the peak memory of the harness alone."""
    with tempfile.TemporaryDirectory() as runs:
        return seconds_and_gb("run", data, "-r", "popular", "--json", *options, "--runs-dir", runs)
