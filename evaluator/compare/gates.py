"""Conditions that a run must meet, for a build to pass."""

import difflib
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import msgspec

from data_container.errors import InputError
from evaluator.compare import glossary
from evaluator.compare.baseline import Tolerance, judge_accuracy
from evaluator.compare.plans import require_plan
from evaluator.compare.settings import leaves
from evaluator.compare.slowdown import judge_slowdown, judge_speed
from evaluator.compare.verdict import Verdict
from evaluator.plan.records import DataRecord, PlanRecord
from evaluator.store.run import Run, Unreadable
from evaluator.store.summary import Figures

_ACCURACY_ALONE = "This covers accuracy alone. For speed, add --max-slowdown."
_SLOWDOWN = "max-slowdown"
_OPERATORS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_REQUIREMENT = re.compile(
    rf"([\w@]+(?:\.[\w@-]+)*)\s*({'|'.join(_OPERATORS)})\s*"
    r"([+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,2})?)",
    re.ASCII,
)


@dataclass(frozen=True)
class Requirement:
    text: str
    path: str
    comparison: str
    limit: float

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _REQUIREMENT.fullmatch(text.strip())):
            raise InputError(
                f"--require {text!r} is not a path in the JSON summary, one of "
                f"{' '.join(_OPERATORS)} and a number. Write it in quotes, as in "
                "'latency_ms.p99<50' or 'metrics.user.ndcg@10>=0.05'."
            )
        return cls(match[0], match[1], match[2], float(match[3]))

    def check(self, summary: Figures) -> Verdict:
        value = glossary.number_at(summary, self.path)
        if value is not None:
            holds, found = _OPERATORS[self.comparison](value, self.limit), f"{value:.6g}"
            if glossary.is_lower_bound(summary, self.path):
                holds = holds and self.comparison in (">", ">=")
                found = f"at least {found}, since requests expired or failed"
            return Verdict("passes" if holds else "fails", f"{self.text} (it is {found})")
        paths = dict(leaves(msgspec.to_builtins(summary or {})))
        if self.path in paths:
            return Verdict("fails", f"{self.text} (no number was measured for it)")
        close = difflib.get_close_matches(self.path, paths, 1)
        hint = "".join(f"; is it {path}?" for path in close)
        return Verdict("fails", f"{self.text} (the summary has no such number{hint})")


@dataclass(frozen=True)
class Gates:
    requirements: Sequence[Requirement] = ()
    baseline: Run | None = None
    tolerance: Tolerance = field(default_factory=Tolerance)
    max_slowdown: float | None = None

    def admit(self, data: DataRecord, plan: PlanRecord) -> None:
        """Refuses a plan whose runs could not be compared with the baseline."""
        if self.baseline:
            require_plan(self.baseline, "This run", data, plan)

    def check(self, run: Run | Unreadable) -> list[Verdict]:
        verdicts = self._check_figures(run)
        slowdown = run.summary.slowdown if isinstance(run, Run) and run.summary else None
        if slowdown and self.max_slowdown is not None:
            verdicts.append(judge_slowdown(slowdown, self.max_slowdown)._replace(gate=_SLOWDOWN))
        return verdicts

    def _check_figures(self, run: Run | Unreadable) -> list[Verdict]:
        if not self.requirements and not self.baseline:
            return []
        if isinstance(run, Unreadable):
            return [Verdict("fails", run.reason)]
        if fault := run.why_unranked if self.baseline else run.fault:
            return [Verdict("fails", f"the run is {run.state}. {fault}")]
        verdicts = [each.check(run.summary)._replace(gate=each.text) for each in self.requirements]
        if self.baseline and run is not self.baseline:
            judged = judge_accuracy(run, self.baseline, self.tolerance)
            verdicts += [each._replace(gate="baseline") for each in judged]
            if self.max_slowdown is not None:
                speed = judge_speed(run, self.baseline, self.max_slowdown)
                verdicts.append(speed._replace(gate=_SLOWDOWN))
            elif (last := verdicts[-1]).holds:
                verdicts[-1] = last._replace(message=f"{last.message} {_ACCURACY_ALONE}")
        return verdicts
