"""A run imports no library that it does not use, and loses nothing by it."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from data_container.load import load
from tests.support.running import cli_json

IN_PROCESS = ["--transport", "inprocess", "--group-count", "0"]
LISTING_IMPORTS = """
import atexit, sys
from orchestrator.cli import main
atexit.register(lambda: print(*sys.modules))
main()
"""
USING_PANDAS = """
import pandas as pd
import pyarrow as pa
from recommender_env import Model

class Mine(Model):
    def predict(self, user, items):
        assert pa.array([1.0, pd.NA], from_pandas=True).null_count == 1
        return pa.table(pd.DataFrame({"stars": [3.0] * len(items)}))["stars"].to_pylist()
"""


def test_a_built_in_model_is_run_without_pandas_or_pydantic(tmp_path):
    run = ["run", "sample:2k", "-r", "popular", *IN_PROCESS, "--runs-dir", tmp_path]
    printed = subprocess.check_output([sys.executable, "-c", LISTING_IMPORTS, *run], text=True)
    assert {"pyarrow", "pandas", "pydantic"} & set(printed.splitlines()[-1].split()) == {"pyarrow"}


def test_a_model_in_process_can_hand_pandas_objects_to_arrow(tmp_path):
    (model := tmp_path / "mine.py").write_text(USING_PANDAS)
    run = ["run", "sample:2k", "-r", f"{model}:Mine", "--tasks", "predict", *IN_PROCESS]
    (summary,) = cli_json(*run, "--runs-dir", tmp_path)
    assert summary["metrics"]["user"]["prediction_coverage"] == 1


def test_dates_that_only_pandas_reads_are_still_read(tmp_path):
    rows = [f"u{n % 7},i{n},{1 + n % 5},{n + 1:03}/2020 10:00:00.5" for n in range(100)]
    (data := tmp_path / "ratings.csv").write_text("\n".join(["user,item,rating,time", *rows]))
    run = ["run", data, "--time-format", "%j/%Y %H:%M:%S.%f", "-r", "popular", *IN_PROCESS]
    (summary,) = cli_json(*run, "--runs-dir", tmp_path / "runs")
    assert summary["plan"]["cut"] == (1_577_836_800 + 80 * 86_400 + 36_000) * 1000 + 500


def test_nanoseconds_in_parquet_are_read_as_they_are_with_pandas(tmp_path):
    rows = np.arange(100)
    time = pa.array(1_577_836_800 * 10**9 + rows * (10**9 + 1), pa.timestamp("ns"))
    table = pa.table({"user": rows % 7, "item": rows, "rating": 1 + rows % 5, "created_at": time})
    pq.write_table(table, data := tmp_path / "ratings.parquet")
    (summary,) = cli_json(
        "run", data, "-r", "popular", *IN_PROCESS, "--runs-dir", tmp_path / "runs"
    )
    assert summary["data"]["fingerprint"] == load(data).fingerprint()
