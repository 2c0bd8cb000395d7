"""The experiment's results as a document: the paper's tables, plots and tests."""

from itertools import combinations

from evaluator.compare.labels import data_label
from evaluator.report.cells import INTERVALS, NOTHING, count_cell, number_cell, number_table, p_text
from evaluator.report.document import Axis, Block, Cell, Document, Figure, Section, Table, Text
from evaluator.report.figures import by_category
from evaluator.scoring.jackknife import ALPHA
from orchestrator.studies.group_testing.experiment import (
    LEVELS,
    METRICS,
    NEIGHBOURS,
    STRATEGIES,
    Condition,
    GroupTestResults,
    Test,
)
from orchestrator.studies.means import mean_cell

_PROTOCOLS = {
    "held_out": (
        "Held out",
        "Held out: the members' ratings of the test item are removed from similarities, "
        "means and neighbours. These are the figures to cite.",
    ),
    "left_in": (
        "Left in",
        "Left in: the members' ratings of the test item stay in the data, so the truth leaks "
        "into each prediction. These figures are for comparison only.",
    ),
}
_CONDITION = "Similarity, size"
_METHOD = (
    "A case is a group and an item that all its members rated alike; that rating is the truth. "
    f"Each member's rating is predicted from the {NEIGHBOURS} most similar users who rated the "
    "item, and a strategy combines the predictions, which are not clipped to the scale. The "
    "method is Najjar and Wilson's (2011)."
)


def describe(results: GroupTestResults) -> Document:
    admitted = f", members with {results.min_neighbours} neighbours" * bool(results.min_neighbours)
    context = (
        f"{data_label(results.data, results.synthetic)}, {results.users:,} users{admitted}, up to "
        f"{results.groups:,} groups of each size and similarity, seed {results.seed}"
    )
    sections = [Section("Groups", [Text(_METHOD), _groups(results)])]
    sections += [_protocol(results.conditions, protocol) for protocol in _PROTOCOLS]
    warnings = [
        f"{_name(each)}: such groups are rare, so they were drawn among {each.pool:,} random users."
        for each in results.conditions
        if each.pool
    ]
    return Document("Group testing", sections, context, warnings)


def _groups(results: GroupTestResults) -> Table:
    rows = []
    for each in results.conditions:
        counts = each.valid, each.testable, each.groups
        cells = [Cell("too many") if count is None else count_cell(count) for count in counts]
        similarity = results.mean_similarity[each.similarity] if each.size == 2 else None
        cells += number_cell(similarity, ".3f"), number_cell(each.mean_truth)
        rows.append((_name(each), cells))
    headings = _CONDITION, "Valid", "Testable", "Drawn", "Mean w", "Mean truth"
    note = (
        "High similarity is w ≥ 0.5 in every pair, medium 0 ≤ w < 0.5, and low w < 0. A testable "
        "group agrees on some item. The higher the mean truth, the more it flatters most happiness."
    )
    return number_table("Groups by similarity and size", headings, rows, note)


def _protocol(conditions: list[Condition], protocol: str) -> Section:
    title, meaning = _PROTOCOLS[protocol]
    blocks: list[Block] = [Text(meaning)]
    blocks += [_errors(conditions, protocol, metric) for metric in METRICS]
    blocks += [
        _plot([each for each in conditions if each.similarity == level], protocol, metric)
        for level in LEVELS
        for metric in METRICS
    ]
    return Section(title, blocks + [_tests(conditions, protocol, metric) for metric in METRICS])


def _errors(conditions: list[Condition], protocol: str, metric: str) -> Table:
    rows = []
    for condition in conditions:
        outcome = condition.outcomes[protocol]
        cells = [_error(condition, protocol, metric, strategy) for strategy in STRATEGIES]
        lowest = min(cell.value or 0 for cell in cells)
        for cell in cells:
            cell.best = cell.value == lowest
        rows.append(
            (_name(condition), [*cells, *map(count_cell, (outcome.cases, outcome.dropped))])
        )
    note = (
        f"{INTERVALS} It allows for groups that share members. A case is dropped if a member has "
        "no neighbour who rated the item."
    )
    headings = _CONDITION, *map(_strategy, STRATEGIES), "Cases", "Dropped"
    return number_table(_title(metric.upper(), protocol), headings, rows, note)


def _error(condition: Condition, protocol: str, metric: str, strategy: str) -> Cell:
    return mean_cell(condition.outcomes[protocol].errors.get(metric, {}).get(strategy), ".3f")


def _plot(conditions: list[Condition], protocol: str, metric: str) -> Figure:
    level = conditions[0].similarity
    plotted = (
        (_strategy(strategy), [_error(each, protocol, metric, strategy) for each in conditions])
        for strategy in STRATEGIES
    )
    name = f"{metric}-{level}-{protocol.replace('_', '-')}"
    title = _title(f"{metric.upper()}, {level} similarity", protocol)
    x = Axis("Group size", categories=[str(each.size) for each in conditions])
    return by_category(name, title, x, metric.upper(), plotted)


def _tests(conditions: list[Condition], protocol: str, metric: str) -> Table:
    pairs = [f"{_strategy(a)} − {_strategy(b).lower()}" for a, b in combinations(STRATEGIES, 2)]
    rows = []
    for condition in conditions:
        tests = [test for test in condition.outcomes[protocol].tests if test.metric == metric]
        cells = [_test(test) for test in tests] or [Cell(NOTHING) for _ in pairs]
        rows.append((_name(condition), cells))
    note = (
        "Paired t-tests, Holm-corrected within each table. The first p leaves out one member at a "
        "time, and decides the mark: ▲ the first strategy errs less, ▼ more. The p in brackets "
        "takes cases for independent, which overstates the evidence."
    )
    title = _title(f"Differences in {metric.upper()}", protocol)
    return number_table(title, [_CONDITION, *pairs], rows, note)


def _test(test: Test) -> Cell:
    cell = mean_cell(test.difference, "+z.3f")
    cell.aside = f"p {p_text(test.p)} ({p_text(test.p_by_case)})"
    if test.p is not None and test.p < ALPHA:
        cell.mark = "better" if test.difference.value < 0 else "worse"
    return cell


def _name(condition: Condition) -> str:
    return f"{condition.similarity.capitalize()}, {condition.size}"


def _strategy(name: str) -> str:
    return name.replace("-", " ").capitalize()


def _title(subject: str, protocol: str) -> str:
    return f"{subject}, {_PROTOCOLS[protocol][0].lower()}"
