"""A default run with `popular`, whole process, beside its bare round trips.

The same run with `--kafka local`, which includes its broker's start and end, stands beside the
direct one. The two take turns, and must give the same scores.
"""

import json
import sys
import tempfile
import time
from statistics import median

from benchmarks import BenchmarkRow, replaybench, seconds
from benchmarks.peers.bare_socket import echo_server, round_trips

ROUNDS = 5
DEMO = ["random", "popular", "next-item+average", "ease+average", "mf+average"]


def through_kafka(name, data, rounds):
    taken_s, scores = {"direct": [], "kafka": []}, []
    with tempfile.TemporaryDirectory() as runs:
        run = ["run", "-r", "popular", "--runs-dir", runs, "--json"]
        # The first use fetches Kafka and prepares it for this Java.
        replaybench(*run, "sample:2k", "--kafka", "local")
        for _ in range(rounds):
            for feed, options in (("direct", []), ("kafka", ["--kafka", "local"])):
                began = time.perf_counter()
                (summary,) = json.loads(replaybench(*run, data, *options))
                taken_s[feed].append(time.perf_counter() - began)
                scores.append(summary["metrics"])
    if any(each != scores[0] for each in scores):
        sys.exit(f"The feeds score {name} differently.")
    direct, kafka = map(median, taken_s.values())
    return BenchmarkRow(
        f"A default run of {name} with `--kafka local`",
        f"{kafka:.1f} s",
        f"the direct feed {direct:.1f} s",
        f"{kafka / direct:.2f}× the time",
        "within 4×",
        kafka <= 4 * direct,
    )


def rows(movielens: str) -> list[BenchmarkRow]:
    with tempfile.TemporaryDirectory() as runs, echo_server() as port, round_trips(port) as trip:
        run = ["run", movielens, "-r", "popular", "--runs-dir", runs]
        (summary,) = json.loads(replaybench(*run, "--json"))
        trips = summary["requests"]["sent"] + summary["plan"]["test_steps"]
        trip()
        rounds = [
            (seconds(lambda: replaybench(*run)), seconds(lambda: [trip() for _ in range(trips)]))
            for _ in range(ROUNDS)
        ]
        recommenders = [word for name in DEMO for word in ("-r", name)]
        demo = seconds(lambda: replaybench("run", "sample", *recommenders, "--runs-dir", runs))
    ours, bare = map(median, zip(*rounds, strict=True))
    return [
        BenchmarkRow(
            "A default run of MovieLens 100K with `popular`",
            f"{ours:.2f} s",
            f"{trips:,} bare round trips {bare:.2f} s",
            f"{ours / bare:.2f}× the time",
            "within 2×",
            ours <= 2 * bare,
        ),
        through_kafka("MovieLens 100K", movielens, ROUNDS),
        through_kafka("`sample:1m`", "sample:1m", 3),
        BenchmarkRow(
            "`make demo`, once installed", f"{demo:.1f} s", "", "", "under 30 s", demo < 30
        ),
    ]
