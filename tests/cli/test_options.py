"""One declaration gives an option's flag, its keyword, its key in a job file and its row in the reference."""

import inspect
import re
from typing import Annotated, Literal

import pytest
import typer
from pydantic import Field, PositiveInt
from typer.testing import CliRunner

import seqrec
from scripts import reference
from seqrec import SeqrecError, cli
from seqrec.api.jobs import gathered
from seqrec.cli.flags import Commands
from seqrec.options import Changes, Flag, Options, declared, keywords

COMMANDS = typer.main.get_command(cli.app).commands


class Soup(Options):
    """The soup."""

    big_bowls: PositiveInt = 2
    """How many."""
    stock: Literal["fish", "bean"] | None = None
    """Its base."""
    hot: bool = True
    """Heat it."""
    herbs: Annotated[list[str] | None, Flag("NAME", "--herb", repeated=True)] = None
    """To add."""
    settings: Changes = Field(default_factory=dict)
    """Anything else."""


def cook(*words):
    commands, received = Commands(rich_markup_mode=None), {}
    commands.taking(declared(Soup))(lambda **options: received.update(options))
    return CliRunner().invoke(commands, words, catch_exceptions=False).output, received


def test_a_command_receives_the_options_that_were_given_and_no_others():
    assert cook()[1] == {}
    assert cook("--big-bowls=3", "--no-hot", "--herb=dill", "--herb=mint", "--stock=bean", "--set=a.b=1")[
        1
    ] == {
        "big_bowls": 3,
        "hot": False,
        "herbs": ["dill", "mint"],
        "stock": "bean",
        "settings": {"a.b": 1},
    }


def test_the_help_has_an_options_words_and_default_under_its_heading():
    section = " ".join(cook("--help")[0].partition("The soup:")[2].split())
    assert section.startswith(
        "--big-bowls N How many. By default 2. --stock fish|bean Its base. --hot / --no-hot"
    )


def test_a_bad_value_is_named_as_it_was_spelled():
    with pytest.raises(SeqrecError, match="bad value for '--big-bowls': Input should be greater than 0"):
        cook("--big-bowls=0")
    with pytest.raises(SeqrecError, match="bad value for 'big_bowls': Input should be greater than 0"):
        Soup.among({"big_bowls": 0})


def test_a_function_shows_its_keywords_and_refuses_others():
    @keywords(declared(Soup))
    def serve(table, **options):
        """Bring the soup."""
        return Soup.among(options)

    assert str(inspect.signature(serve)).startswith("(table, *, big_bowls=2, stock=None, hot=True")
    assert serve.__doc__.startswith("Bring the soup.\n\nbig_bowls: How many.\n")
    assert serve(1, big_bowls=None, hot=False) == Soup(hot=False)
    with pytest.raises(SeqrecError, match="serve has no option 'bigbowls'; did you mean 'big_bowls'"):
        serve(1, bigbowls=3)


@pytest.mark.parametrize("name", ["run", "train", "tune", "retrain", "prepare", "serve", "reproduce", "data"])
def test_a_command_and_its_function_take_the_same(name):
    function = seqrec.prepare_public if name == "data" else getattr(seqrec, name)
    taken = inspect.signature(function).parameters.keys() - {"command"}
    assert {parameter.name for parameter in COMMANDS[name].params} == taken


def test_a_job_file_takes_a_flags_name_and_expands_only_paths(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP", "acme")
    (job := tmp_path / "job.yaml").write_text(
        "from: ${SHOP}/run\nbad-rows: ${SHOP}.csv\nuser: ${SHOP}\nset: {train.epochs: 3}\n"
    )
    assert gathered("log.csv", tmp_path, job, {})[2] == {
        "from_run": "acme/run",
        "bad_rows": "acme.csv",
        "user": "${SHOP}",
        "settings": {"train.epochs": 3},
    }


def test_the_reference_is_up_to_date():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "run `python -m scripts.reference`"


def test_the_reference_gives_the_meaning_of_everything():
    assert re.findall(r"^\| (.*) \|  \|$", reference.PAGE.read_text("utf-8"), re.MULTILINE) == []
