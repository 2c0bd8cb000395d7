"""One module owns each piece of state, and the library leaves its host process as it was."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import orchestrator
from data_container.support.background import quick_thread_switches

ROOT = Path(orchestrator.__file__).parents[1]
ASSIGNED = r"(\[.*\])?(, [\w.]+)* [+|]?= "
HOST = """
import gc, os, sys
from pathlib import Path
gc.set_threshold(901)
gc.freeze()
sys.setswitchinterval(0.0021)

def state():
    cores = os.sched_getaffinity(0) if sys.platform == "linux" else None
    return gc.get_threshold(), gc.get_freeze_count() > 1000, sys.getswitchinterval(), cores

before = state()
from evaluator.plan.settings import Pace
from tests.support.running import run, small_plan

for pace in None, Pace(rate=500):
    result = run(small_plan(), "popular", Path(sys.argv[1]), pace=pace)
    assert result.summary.requests.sent, result.error
    assert state() == before, (state(), before)
"""


@pytest.mark.parametrize(
    ("pattern", "owners"),
    [
        (rf"session\.(published|seen|progress_ns){ASSIGNED}", set()),
        # Recovery runs in a process of its own, once the recorder has died.
        (
            rf"manifest\.[\w.]+({ASSIGNED}|\.(append|extend|update)\()",
            {"recorder.py", "recovery.py"},
        ),
        (r"from kafka\.(net|protocol)|consumer\._", {"internals.py"}),
    ],
)
def test_only_its_owner_touches_it(pattern, owners):
    sources = [*ROOT.glob("orchestrator/**/*.py"), *ROOT.glob("recommender_env/**/*.py")]
    found = {path.name for path in sources if re.search(pattern, path.read_text())}
    assert found == owners


def test_runs_leave_a_fresh_interpreter_as_it_was(tmp_path):
    subprocess.run([sys.executable, "-c", HOST, tmp_path], cwd=ROOT, check=True, timeout=120)


def test_overlapping_runs_restore_the_switch_interval():
    before, first, second = sys.getswitchinterval(), *(quick_thread_switches() for _ in range(2))
    first.__enter__(), second.__enter__()
    first.__exit__(None, None, None)
    assert sys.getswitchinterval() < before
    second.__exit__(None, None, None)
    assert sys.getswitchinterval() == before
