"""The study's results as a document."""

from statistics import fmean

from evaluator.compare import glossary
from evaluator.compare.labels import data_label
from evaluator.report.cells import number_cell, number_table
from evaluator.report.document import Axis, Block, Document, Figure, Section, Series, Table, Text
from orchestrator.studies.validity.experiment import MEAN, TRUTH_OF, WORST, K, ValidityResults

_PLOTTED = (MEAN, WORST, f"ndcg@{K}", f"worst_member_ndcg@{K}")
_MEASURES = {
    "tau": ("Kendall's τ with the true ranking", ".2f"),
    "wrong": ("Pairs called significant in the wrong direction", ".1%"),
    "right": ("Pairs called significant in the right direction", ".1%"),
}
_METHOD = (
    "Recommenders are shown some of each person's ratings, and a few more are held out. At "
    "strength 0 the choice ignores the ratings. The higher the strength, the more it favours "
    "appealing items and ratings that are high. Each metric's ranking of the recommenders is "
    "compared with the ranking by the members' real ratings of the listed items: by the worst "
    "member's for a metric of fairness, and else by the members' mean."
)
_READING = (
    "Figures are means over the seeds. τ is 1 for the true ranking and −1 for its reverse. Each "
    "pair is tested alone at 5%, with no correction for the others."
)
_CHOSEN_BIAS = (
    "The bias is simulated. How strongly a real log is biased is unknown, and under a strong "
    "enough bias every metric fails."
)
_SYNTHETIC = "The data is synthetic, so the scores say nothing about real users."


def describe(results: ValidityResults) -> Document:
    first, seeds = results.trials[0], sorted({trial.seed for trial in results.trials})
    context = (
        f"{data_label(results.data, results.synthetic)}, {len(first.scores)} recommenders, "
        f"{first.groups:,} groups, seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}"
    )
    ranking: list[Block] = [
        Text(_METHOD),
        *(_figure(results, measure) for measure in ("tau", "wrong")),
        *(_table(results, measure) for measure in _MEASURES),
    ]
    sections = [Section("How well each metric ranks", ranking), _recommenders(results)]
    return Document(
        "Validity", sections, context, [_CHOSEN_BIAS, *[_SYNTHETIC] * results.synthetic]
    )


def _table(results: ValidityResults, measure: str) -> Table:
    (title, form), rows = _MEASURES[measure], []
    for metric in TRUTH_OF:
        values = (getattr(own[metric], measure) for own in results.agreement.values())
        rows.append((glossary.term(metric).label, [number_cell(value, form) for value in values]))
    headings = ["Metric", *(f"Strength {each}" for each in results.agreement)]
    return number_table(title, headings, rows, _READING)


def _figure(results: ValidityResults, measure: str) -> Figure:
    strengths = list(map(float, results.agreement))
    series = [
        Series(
            glossary.term(metric).label,
            x=strengths,
            y=[getattr(own[metric], measure) for own in results.agreement.values()],
        )
        for metric in _PLOTTED
    ]
    x = Axis("Strength of the bias", ticks=strengths)
    y = Axis("τ" if measure == "tau" else "Share of pairs", reference=0.0)
    return Figure(f"{measure}-by-strength", _MEASURES[measure][0], x, y, series)


def _recommenders(results: ValidityResults) -> Section:
    """Each recommender's true and measured figures under the strongest bias, the best first."""
    strength = max(results.agreement)
    trials = [trial for trial in results.trials if trial.strength == strength]
    figures = {
        name: [
            *(fmean(trial.truth[name][metric] for trial in trials) for metric in (MEAN, WORST)),
            *(fmean(trial.scores[name][metric] or 0 for trial in trials) for metric in _PLOTTED),
        ]
        for name in trials[0].scores
    }
    rows = [
        (name, [number_cell(value, ".3f") for value in own])
        for name, own in sorted(figures.items(), key=lambda pair: -pair[1][0])
    ]
    measured = (glossary.term(metric).label for metric in _PLOTTED)
    headings = "Recommender", "True satisfaction", "Worst member's", *measured
    title, note = f"The recommenders at strength {strength}", " ".join(glossary.caveats(_PLOTTED))
    return Section("Recommenders", [number_table(title, headings, rows, note)])
