"""One model a file. A model's config builds it from the training count of each item."""

from typing import Annotated

from pydantic import Field

from seqrec.models.popular import PopularConfig
from seqrec.models.transformer import TransformerConfig

ModelConfig = Annotated[TransformerConfig | PopularConfig, Field(discriminator="kind")]
