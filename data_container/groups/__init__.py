"""Forms groups of users: counts them, draws them, and reads them from files."""

from data_container.groups.counting import count_groups
from data_container.groups.formation import Formation
from data_container.groups.people import People
from data_container.groups.sampling import sample_groups

__all__ = ["Formation", "People", "count_groups", "sample_groups"]
