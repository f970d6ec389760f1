import pytest

from timeboxml.cli.parser import build_parser


@pytest.mark.parametrize(
    "line",
    [
        "fit t.csv --target a --weight b --weight c",
        "fit t.csv --target a --budget 5 --budget=6",
        "fit t.csv --target a --cores 2 --cores 1",
        "predict m t.csv -o a.csv --output b.csv",
        "convert t.csv --target a --time-order x --time-order y",
        "run data --strategy auto --strategy dsge",
        "bundle data --title a --title b",
    ],
)
def test_a_flag_that_takes_one_value_refuses_two(line, capsys):
    with pytest.raises(SystemExit, match="2"):
        build_parser().parse_args(line.split())
    message = capsys.readouterr().err
    assert "takes one value" in message and message.count("\n") == 1


def test_a_list_flag_and_an_equal_value_may_be_repeated():
    parser = build_parser()
    for target in "ab":
        line = f"fit t.csv --target y --group {target} --group {target} --ignore x --ignore y"
        given = parser.parse_args(line.split())
        assert (given.group, given.ignore) == (target, ["x", "y"])
