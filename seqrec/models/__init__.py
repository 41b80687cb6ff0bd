"""One model a file. A model's config builds it from the `Facts` of its training events."""

from typing import Annotated

from pydantic import Field

from seqrec.models.biased_mf import BiasedMFConfig
from seqrec.models.popular import PopularConfig
from seqrec.models.s2pnm import S2PNMConfig
from seqrec.models.transformer import TransformerConfig

ModelConfig = Annotated[
    TransformerConfig | S2PNMConfig | BiasedMFConfig | PopularConfig, Field(discriminator="kind")
]
