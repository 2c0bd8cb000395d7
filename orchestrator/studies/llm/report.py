"""The experiment's results as a document, with the paper's figures beside them."""

from collections.abc import Iterable, Mapping

from evaluator.compare.settings import as_text
from evaluator.report.cells import INTERVALS, NamedCells, count_cell, number_cell, number_table
from evaluator.report.document import (
    Axis,
    Block,
    Cell,
    Column,
    Document,
    Figure,
    Section,
    Style,
    Table,
    Text,
)
from evaluator.report.figures import by_category
from orchestrator.studies.llm import paper
from orchestrator.studies.llm.experiment import NO_REPLY, Breakdown, LlmResults
from orchestrator.studies.llm.scenarios import MOST_ITEMS, RANKED, SIZES
from orchestrator.studies.llm.scoring import ScoreSummary
from orchestrator.studies.means import mean_cell

Grid = Mapping[str, Mapping[str, ScoreSummary]]
"""By model, and then by rule, complexity or variant."""

_LABELS = {
    "accuracy": "Accuracy",
    "first_item": "First item",
    "exact_set": "Exact set",
    "chance": "Chance",
    "length": "List length",
    "gold_length": "Gold length",
    "failure_rate": "Failure rate",
    "ndcg@5": "nDCG@5",
    "ndcg@10": "nDCG@10",
    "chance@10": "Chance@10",
    "paper_ndcg@5": "Paper's formula @5",
    "paper_ndcg@10": "Paper's formula @10",
}
_WITHOUT_INTERVAL = ("chance", "chance@10", "length", "gold_length", "failure_rate")
_FAILURES = ("unparsable", "cut-off", "invented", NO_REPLY)
_METHOD = (
    "A model is given a group's random ratings and a rule, and is asked for the winners. An answer "
    "is accurate if it names any of them, so a long list is flattered: read accuracy beside the "
    "list's length, its first item and the exact set. Chance is the accuracy of one random item. "
    "A failure counts as wrong. The method is Waterschoot, Tintarev and Barile's."
)
_UNLIKE = "The paper has other prompts and groups, and leaves failures out."


def describe(results: LlmResults) -> Document:
    settings = results.settings
    baselines = {model: outcome.baseline for model, outcome in results.models.items()}
    sections = [
        Section("Models", [Text(_METHOD), _models(baselines), _replies(results)]),
        Section("Rules and complexity", _rules_and_complexity(baselines)),
    ]
    variants = {model: outcome.variants for model, outcome in results.models.items()}
    asked = next(iter(variants.values()))
    if len(asked.keys() - {RANKED}) > 1:
        sections.append(Section("Layouts and prompts", _variants(variants)))
    if RANKED in asked:
        ranked = {model: own[RANKED] for model, own in variants.items()}
        sections.append(Section("Ranked lists", _ranked(ranked)))
    warnings = []
    if problems := [trial.problem for trial in results.trials if trial.problem]:
        warnings.append(
            f"Requests without a reply count as wrong, and there are {len(problems):,}. Run the "
            f"study again to ask those alone. The first: {problems[0]}"
        )
    if settings.variants and not asked:
        warnings.append(f"No group has {MOST_ITEMS} items, so no variant was run. Raise --groups.")
    schema = "with" if settings.schema else "without"
    context = f"{settings.groups:,} random groups, seed {settings.seed}, {schema} a reply schema"
    if settings.fields:
        context += f", request fields {as_text(settings.fields)}"
    return Document("Language models and social choice", sections, context, warnings)


def _models(baselines: Mapping[str, Breakdown]) -> Table:
    measures = "accuracy", "first_item", "exact_set", "chance", "length", "gold_length"
    rows = [(model, _cells(own.overall, measures)) for model, own in baselines.items()]
    rows += [
        (f"Paper: {model}", [number_cell(figures.get(name)) for name in measures])
        for model, figures in paper.MODELS.items()
    ]
    return _table("Accuracy by model", ("Model", *measures), rows, f"{INTERVALS} {_UNLIKE}")


def _replies(results: LlmResults) -> Table:
    rows, tokens = [], ("prompt_tokens", "completion_tokens")
    for model in results.models:
        own = [trial for trial in results.trials if trial.model == model]
        failures = [sum(trial.failure == kind for trial in own) for kind in _FAILURES]
        spent = [[trial.scores[name] for trial in own if name in trial.scores] for name in tokens]
        cells = [
            *map(count_cell, (len(own), sum(trial.cached for trial in own))),
            number_cell(sum(failures) / len(own)),
            *map(count_cell, failures),
            *(count_cell(sum(each) if each else None) for each in spent),
        ]
        rows.append((model, cells))
    kinds = (kind.replace("-", " ").capitalize() for kind in _FAILURES)
    headings = "Model", "Asked", "Cached", "failure_rate", *kinds, "Tokens in", "Out"
    note = "Over all variants. Tokens are as the endpoint counts them, cached replies included."
    return _table("Failures and tokens", headings, rows, note)


def _rules_and_complexity(baselines: Mapping[str, Breakdown]) -> list[Block]:
    rules = {model: own.by_rule for model, own in baselines.items()}
    complexities = {model: own.by_complexity for model, own in baselines.items()}
    by_rule = _accuracies("Accuracy by rule", "Rule", rules)
    by_rule.columns.append(Column("Paper's models", numeric=True))
    for row in by_rule.rows:
        row.cells.append(number_cell(paper.RULES[row.cells[0].text]))
    by_complexity = _accuracies("Accuracy by complexity", "Members × items", complexities)
    return [
        by_rule,
        by_complexity,
        _plot("accuracy-by-rule", by_rule.title, "Rule", rules),
        _plot("accuracy-by-complexity", by_complexity.title, "Members × items", complexities),
    ]


def _accuracies(title: str, subject: str, grid: Grid) -> Table:
    rows = []
    for name, first in next(iter(grid.values())).items():
        accuracies = (_cell(own[name], "accuracy") for own in grid.values())
        rows.append((name, [count_cell(first.scenarios), *accuracies, _cell(first, "chance")]))
    return number_table(title, (subject, "Groups", *grid, "Chance"), rows, INTERVALS)


def _variants(variants: Mapping[str, Mapping[str, Breakdown]]) -> list[Block]:
    complexities = [str(size * MOST_ITEMS) for size in SIZES]
    measures = "first_item", "length", "failure_rate"
    rows, grid = [], {}
    for model, own in variants.items():
        grid[model] = {name: each.overall for name, each in own.items() if name != RANKED}
        for name, overall in grid[model].items():
            summaries = overall, *map(own[name].by_complexity.get, complexities)
            accuracies = (_cell(each, "accuracy") for each in summaries)
            rows.append((f"{model}, {name}", [*accuracies, *_cells(overall, measures)]))
    for name in next(iter(grid.values())):
        figures = map(paper.PHI_4_VARIANTS[name].get, ("all", *complexities, *measures))
        rows.append((f"Paper: Phi-4 14B, {name}", [*map(number_cell, figures)]))
    title = f"Accuracy on {MOST_ITEMS} items"
    headings = "Variant", "accuracy", *(f"{size} members" for size in SIZES), *measures
    note = f"Each variant changes one thing, on the same groups. {INTERVALS} {_UNLIKE}"
    figure = _plot("accuracy-by-variant", title, "Variant", grid)
    figure.wide = True
    return [_table(title, headings, rows, note), figure]


def _ranked(ranked: Mapping[str, Breakdown]) -> list[Block]:
    ours = "ndcg@5", "ndcg@10", "chance@10", "failure_rate"
    theirs = "paper_ndcg@5", "paper_ndcg@10"
    grid = {model: own.by_complexity for model, own in ranked.items()}
    rows = [
        (f"{model}, {complexity}", _cells(summary, ours + theirs))
        for model, own in grid.items()
        for complexity, summary in own.items()
    ]
    rows += [
        (f"Paper: {model}, {complexity}", [*map(number_cell, (None,) * len(ours) + pair)])
        for model, own in paper.NDCG_AT_5_AND_10.items()
        for complexity, pair in own.items()
    ]
    note = (
        "Our ideal is k hits, and any item that scores as well as the k-th best is a hit. The "
        "paper's formula is for comparison only: its ideal is the list's own hits, and it skips "
        f"short lists and failures, so a random list gets about 0.5 at 10. {INTERVALS}"
    )
    title = "nDCG of a ranked top 10"
    return [
        _table(title, ("Model, members × items", *ours, *theirs), rows, note),
        _plot("ndcg-by-complexity", title, "Members × items", grid, "ndcg@10", "chance@10"),
    ]


def _plot(
    name: str, title: str, by: str, grid: Grid, measure: str = "accuracy", chance: str = "chance"
) -> Figure:
    first = next(iter(grid.values()))
    style: Style = "line" if all(map(str.isdigit, first)) else "bars"
    plotted = [
        (model, [_cell(each, measure) for each in own.values()]) for model, own in grid.items()
    ]
    plotted.append(("Chance", [_cell(each, chance) for each in first.values()]))
    figure = by_category(
        name, title, Axis(by, categories=[*first]), _LABELS[measure], plotted, style
    )
    figure.series[-1].muted = True
    return figure


def _cells(summary: ScoreSummary, measures: Iterable[str]) -> list[Cell]:
    return [_cell(summary, measure) for measure in measures]


def _cell(summary: ScoreSummary | None, measure: str) -> Cell:
    mean = summary.means.get(measure) if summary else None
    return number_cell(mean.value) if mean and measure in _WITHOUT_INTERVAL else mean_cell(mean)


def _table(title: str, headings: Iterable[str], rows: Iterable[NamedCells], note: str) -> Table:
    """Builds a table whose headings may be the names of measures."""
    return number_table(title, [_LABELS.get(name, name) for name in headings], rows, note)
