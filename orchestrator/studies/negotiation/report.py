"""The simulation's results as a document, beside what the paper reports."""

from evaluator.report.cells import INTERVALS, count_cell, number_cell, number_table
from evaluator.report.document import Axis, Block, Cell, Document, Section, Table, Text
from evaluator.report.figures import by_category
from orchestrator.studies.means import mean_cell
from orchestrator.studies.negotiation.experiment import GRID, NegotiationResults, NegotiationSummary

_HEURISTICS = {"search-in-domain": "Search in Domain", "reference-point": "Reference Point"}
_DIMENSIONS = {"items": "Catalogue size", "members": "Group size", "size": "Items to choose"}
_MEASURES = {
    "success_rate": ("Success rate", ".1%"),
    "rounds": ("Rounds to agreement", ".1f"),
    "cpu_ms": ("CPU time (ms)", ".2f"),
}
_METHOD = (
    "Agents with random ratings and conflict styles negotiate through a mediator that knows every "
    "rating. A run succeeds if all accept one proposal within 30 rounds. Both heuristics for "
    "counter-offers get the same instances. The method is that of Rossi, Di Napoli, Barile and "
    "Liguori (2016)."
)
_ADAPTATION = (
    "This is an adaptation, not a reproduction. The concessions, the chance of conceding and the "
    "reservation value are our choices, and were not tuned towards the paper's success rates, "
    "which our defaults do not reproduce."
)
_RULES = {
    "monotone": "Rule monotone is our choice: accepting a proposal never raises an agent's "
    "aspiration. --rule paper follows the paper's text, in which it may.",
    "paper": "Rule paper follows the paper's text: an agent that accepts a proposal aspires to "
    "that much from then on, even if it had already conceded more.",
}
_PAPER_TRENDS = (
    "In the paper, Reference Point takes more rounds and slightly more time. Rounds rise up to "
    "500 items and then fall, while time keeps rising. We do not have the values of its plots."
)


def describe(results: NegotiationResults) -> Document:
    context = (
        f"Random ratings (synthetic), {results.runs_per_setting:,} runs of each setting, rule "
        f"{results.rule}, chance of conceding {results.concede_chance:g}, reservation "
        f"{results.reservation:g}, seed {results.seed}"
    )
    overall: list[Block] = [Text(_METHOD), _beside_paper(results), Text(_PAPER_TRENDS)]
    sections = [Section("Beside the paper", overall), *(_by(results, each) for each in GRID)]
    return Document("Negotiation", sections, context, [_ADAPTATION])


def _beside_paper(results: NegotiationResults) -> Table:
    rows = []
    for name, summary in results.overall.items():
        paper = number_cell(results.paper_success_rate[name], ".0%")
        ours = (_cell(summary, measure) for measure in _MEASURES)
        rows.append((_HEURISTICS[name], [paper, *ours, count_cell(summary.runs)]))
    measures = (label for label, _ in _MEASURES.values())
    headings = "Heuristic", "The paper's success rate", *measures, "Runs"
    return number_table("All settings", headings, rows, f"{INTERVALS} {_RULES[results.rule]}")


def _by(results: NegotiationResults, dimension: str) -> Section:
    label, blocks = _DIMENSIONS[dimension], list[Block]()
    x = Axis(label, categories=[f"{value:,}" for value in GRID[dimension]])
    for measure, (title, _) in _MEASURES.items():
        columns = {
            _HEURISTICS[name]: [_cell(each, measure) for each in own.values()]
            for name, own in results.by[dimension].items()
        }
        rows = zip(x.categories, zip(*columns.values(), strict=True), strict=True)
        heading, name = f"{title} by {label.lower()}", f"{measure}-by-{dimension}".replace("_", "-")
        table = number_table(heading, [label, *columns], rows)
        table.wide = False
        blocks += [by_category(name, heading, x, title, columns.items()), table]
    return Section(label, blocks)


def _cell(summary: NegotiationSummary, measure: str) -> Cell:
    return mean_cell(getattr(summary, measure), _MEASURES[measure][1])
