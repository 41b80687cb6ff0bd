"""How runs are compared."""

from typing import Annotated, Any, Literal

from pydantic import Field

from seqrec.options import Flag, Options, Words

ALPHA = 0.05


class CompareOptions(Options):
    """What is compared."""

    metrics: Annotated[Words, Flag("NAME", "--metric", repeated=True)] = Field(default_factory=list)
    """By default ndcg@10, or rmse."""
    scopes: Annotated[Words, Flag("NAME", "--scope", repeated=True)] = Field(default_factory=list)
    """all or unseen; for ratings, frozen or rolling. By default, as the baseline is served."""
    part: Literal["test", "validation"] = "test"
    """The held-out events to compare on."""
    alpha: float = Field(ALPHA, gt=0, lt=1)
    """The significance level."""
    dataset: Annotated[Any, Flag("FOLDER")] = None
    """Score the models on this dataset, for the users whose held-out events none was trained on."""
