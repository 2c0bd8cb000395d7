"""`replaybench inspect`."""

from orchestrator.cli.flags import Json
from orchestrator.config.parts.data import DataOptions


def inspect(data: DataOptions, as_json: Json = False) -> None:
    """Show what a data set holds.

    With --json, `ratings`, `users` and `items` count the ratings and those who have any, and
    `first_time`, `last_time` (Unix milliseconds) and `mean_rating` describe them. In data without
    ratings, the relevant interactions count as ratings, and `scale` and `mean_rating` are null.
    `interactions` counts the other events, and `kinds` each kind. `name` is the data's label,
    `synthetic` says if it is made up, and `read_as` says how it was read.

    `groups`, `group_ratings` and `requests` count real groups, their ratings and the data's own
    requests. `described_users` and `described_items` count those with properties.

    `density` is the share of all pairs of user and item that are rated. `repeats` counts ratings of
    an item that the user had rated already, and `tied_share` is the share of ratings whose
    timestamp another also has. `histogram` counts the ratings of each value, or of ten bins past
    101 values, and `activity` those of twelve equal periods.

    `cut` is where a default run's test period begins, and `test_ratings` counts its ratings.
    `new_user_share` is the share of those, or of the data's own requests, whose user has no rating
    before the cut. `fingerprint` is a digest of the content and scale, whatever the order of the
    rows.
    """
    from data_container.log.summary import describe
    from evaluator.report.overviews import data_overview
    from orchestrator.cli import terminal

    facts = describe(data.load())
    if as_json:
        terminal.print_json(facts)
    else:
        terminal.print_document(data_overview(facts))
