from awoe.core.config.options import Options
from awoe.core.formats.schemas import Schemas
from awoe.pipeline.partition.inputs import Decoder, Inputs
from tests.support.records import encoded


def decoded(values, lookup=None, **given):
    """The batch that a worker makes of these values."""
    decoder, places = Decoder(Options.of(given), Schemas(lookup)), range(len(values))
    (batch,) = decoder.records(Inputs(list(map(encoded, values)), [None] * len(values), places, places))
    return batch
