"""`replaybench groups`."""

import math
import sys
from collections.abc import Callable
from functools import reduce
from operator import and_
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from data_container.errors import InputError
from data_container.group_kinds import KINDS, SIZES
from orchestrator.cli.flags import Json
from orchestrator.config.option import Option, Options, option
from orchestrator.config.parts.data import DataOptions

if TYPE_CHECKING:
    from data_container.groups import Formation
    from data_container.groups.descriptors import Descriptor
    from data_container.groups.sampling import GroupSample

_PANEL = "Conditions"
_DEFAULT_SAMPLE = 100
_LARGEST_SAMPLE = 1_000_000


def _condition(text: str, metavar: str = "N", **more: Any) -> Option:
    return option(text, panel=_PANEL, metavar=metavar, **more)


class Conditions(Options):
    min_ratings: Annotated[int | None, _condition("Ratings that each member has.", min=1)] = None
    min_neighbours: Annotated[
        int | None, _condition("Users of high similarity that each member has.", min=1)
    ] = None
    co_rated: Annotated[
        int | None, _condition("Items that each pair has both rated; 5 for a similarity.", min=1)
    ] = None
    correlation_from: Annotated[
        float | None, _condition("Each pair's correlation is at least this.", "W", min=-1, max=1)
    ] = None
    correlation_below: Annotated[
        float | None, _condition("Each pair's correlation is less than this.", "W", min=-1, max=1)
    ] = None
    min_age_difference: Annotated[int | None, _condition("In each pair.", "YEARS", min=0)] = None
    max_age_difference: Annotated[int | None, _condition("In each pair.", "YEARS", min=0)] = None
    gender: Annotated[str | None, _condition("same, different, or everyone's.", "WHICH")] = None
    occupation: Annotated[str | None, _condition("same, different, or everyone's.", "WHICH")] = None

    def descriptor(self) -> "Descriptor":
        from data_container.groups import descriptors

        borders = self.correlation_from, self.correlation_below
        if any(border is not None and math.isnan(border) for border in borders):
            raise InputError("A correlation needs a number from -1 to 1.")
        asked: list[tuple[Callable[[Any], Descriptor], object]] = [
            (descriptors.min_ratings, self.min_ratings),
            (descriptors.min_neighbours, self.min_neighbours),
            (descriptors.co_rated, self.overlap() if borders != (None, None) else self.co_rated),
            (descriptors.correlation_from, self.correlation_from),
            (descriptors.correlation_below, self.correlation_below),
            (lambda years: descriptors.age_difference(least=years), self.min_age_difference),
            (lambda years: descriptors.age_difference(most=years), self.max_age_difference),
            (lambda which: _demographic("gender", which), self.gender),
            (lambda which: _demographic("occupation", which), self.occupation),
        ]
        made = (make(value) for make, value in asked if value is not None)
        return reduce(and_, made, descriptors.ANYONE)

    def overlap(self) -> int:
        from data_container.groups.descriptors import CO_RATED

        return self.co_rated or CO_RATED


def _demographic(name: str, which: str) -> "Descriptor":
    from data_container.groups.descriptors import different, having, same

    compared = {"same": same, "different": different}.get(which.lower())
    return compared(name) if compared else having(name, which)


def groups(
    data: DataOptions,
    conditions: Conditions,
    size: Annotated[int, option("Members in a group.", min=SIZES[0], max=SIZES[-1])] = 3,
    similarity: Annotated[
        Literal[KINDS],  # type: ignore[valid-type]
        option("How alike the members' ratings are.", "--similarity", "--kind"),
    ] = "random",
    count: Annotated[
        bool, option("Count the valid and testable groups exactly, on every core.")
    ] = False,
    sample: Annotated[
        int | None,
        option(
            f"Draw this many distinct groups; {_DEFAULT_SAMPLE} unless you only count.",
            min=1,
            max=_LARGEST_SAMPLE,
            metavar="N",
        ),
    ] = None,
    testable: Annotated[
        bool, option("Draw only groups whose members all gave some item one rating.")
    ] = False,
    seed: Annotated[int, option("Chooses the sample.")] = 0,
    output: Annotated[
        Path | None,
        option("Save the sample as CSV, for run --groups.", "--output", "-o", metavar="FILE"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Count the groups that meet some conditions, or draw a uniform sample of them."""
    from data_container.groups import Formation, People, count_groups
    from data_container.groups.files import format_groups
    from evaluator.compare.labels import data_label
    from evaluator.report.text import plain
    from orchestrator import messages
    from orchestrator.cli import terminal

    log, descriptor = data.load(), conditions.descriptor()
    formation = Formation.of(People(log), similarity, descriptor, conditions.overlap())
    facts = {"data": log.name, "synthetic": log.synthetic, "size": size, "similarity": similarity}
    facts["users"] = len(formation.users)
    subject = f"{data_label(log.name, log.synthetic)}, {similarity} groups of {size}"
    drawing = bool(sample or output or not count)
    if count:
        with messages.progress_bar(subject) as bar:
            counts = count_groups(formation, size, progress=lambda *done: bar("counting", *done))
        facts |= counts._asdict()
        line = f"{subject}: {counts.valid:,} valid, {counts.testable:,} testable"
        if drawing or as_json:
            messages.say(line)
        else:
            terminal.print_text(line)
    if drawing:
        drawn = _draw(formation, size, sample or _DEFAULT_SAMPLE, seed, testable, subject)
        if as_json:
            ids = log.users.to_pylist()
            facts |= {"seed": seed, "pool": drawn.pool}
            facts["groups"] = [[ids[user] for user in group] for group in drawn.groups]
        if output:
            terminal.save_text(output, format_groups(drawn.groups, log))
        elif not as_json:
            text = format_groups(drawn.groups, log)
            sys.stdout.write(plain(text) if sys.stdout.isatty() else text)
    if as_json:
        terminal.print_json(facts)


def _draw(
    formation: "Formation", size: int, count: int, seed: int, testable: bool, subject: str
) -> "GroupSample":
    from data_container.groups import sample_groups
    from orchestrator import messages

    drawn = sample_groups(formation, size, count, seed, testable)
    found, which = len(drawn.groups), "testable" if testable else "valid"
    if not found:
        raise InputError(
            f"{subject}: {'no' if drawn.pool else 'there is no'} {which} group"
            f"{' was found' if drawn.pool else ''} among the {len(formation.users):,} users who "
            "are admitted. Ask for a smaller --size, or fewer conditions."
        )
    if drawn.pool:
        messages.say(
            f"Such groups are rare, so {found:,} were drawn within random pools of "
            f"{drawn.pool:,} users."
        )
    elif found < count:
        messages.say(f"{subject}: only {found:,} are {which}, and all of them are listed.")
    return drawn
