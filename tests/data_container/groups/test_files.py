"""Files of groups, and the command that writes them."""

import pytest

from data_container.errors import InputError
from data_container.groups.files import format_groups, read_groups
from data_container.load import load
from tests.support.groups import BruteForce, dense_rows, named
from tests.support.logs import make_log, write_events
from tests.support.running import cli, cli_json

IDS = ["1", "2", "3", "4", "01", "Ann Lee", 'a,"b;', "#é", "# 1", "user5"]
LOG = make_log([(user, "i", 0, 3.0) for user in IDS])


def read(tmp_path, text):
    (tmp_path / "groups.csv").write_bytes(text.encode())
    return named(LOG, read_groups(tmp_path / "groups.csv", LOG))


@pytest.mark.parametrize(
    "text",
    [
        "2,1\n3,4,01",
        "member_1,member_2,member_3\n2,1\n3,4,01\n",
        "\ufeff2;1;\r\n;;\r\n3;4;01\r\n",
        "# Friends\n 2  1\n\n3 4 01 \n",
        "2\t1\t\n3\t4\t01\n",
        '"2", "1"\n"3", "4", "01"\n',
        "Our groups,,\n\nGroup,User 1,User 2,User 3,Notes\n3,2,1,,\n2,3,4,01,late\n",
        ",member_1,member_2,member_3\n1,2,1,\n2,3,4,01\n",
        'group,members\n3,"2, 1"\n4,3 4 01\n',
        "members\n2,1\n3,4,01\n",
    ],
)
def test_as_people_type_and_save_them(tmp_path, text):
    assert read(tmp_path, text) == [("2", "1"), ("3", "4", "01")]


def test_any_id_survives_export(tmp_path):
    groups = [[one, other] for one in range(len(IDS)) for other in range(one)]
    for order in (groups, [group[::-1] for group in groups]):
        assert read(tmp_path, format_groups(order, LOG)) == named(LOG, order)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n\n3,9\n", "line 3: test has no user '9'"),
        ("8,9\n1,2\n", "line 1: test has no user '8'"),
        ("user7,user8\n1,2\n", "line 1: test has no user 'user7'"),
        ("1,2\n3,4,3\n", "line 2: the user '3' stands twice"),
        ("1,2\n#N/A,3,4\n", "line 2: test has no user '#N/A'"),
        ("1,,2\n", "line 1: a member's cell is empty"),
        ("1,2\n2,1\n", "line 2: the same group stands on line 1"),
        ("group,user\n1,2\n1,3\n", "line 2: a group needs 2 to 100 members, and this has 1"),
        ("member_1,member_2\n", "holds no groups"),
        ("", "is empty"),
        ("# none\n", "holds no groups"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_the_command_counts_samples_and_exports(tmp_path):
    rows = dense_rows(5, users=16, items=20)
    data, file = write_events(tmp_path / "events.jsonl", rows), tmp_path / "groups.csv"
    asked = "groups", data, "--scale", "1,5", "--size", 3, "--similarity", "minority"
    found = cli_json(*asked, "--count", "--sample", 5, "--testable", "-o", file)
    valid, testable = (BruteForce(rows).groups("minority", 3, each) for each in (False, True))
    assert (found["valid"], found["testable"]) == (len(valid), len(testable))
    log = load(str(data), scale=(1, 5))
    exported = named(log, read_groups(file, log))
    assert exported == list(map(tuple, found["groups"]))
    assert len(set(exported) & set(testable)) == 5
    assert "there is no valid group" in cli(*asked, "--co-rated", 21, status=2).stderr
    assert "users' age" in cli(*asked, "--max-age-difference", 5, status=2).stderr
