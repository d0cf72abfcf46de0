import logging
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Annotated

from cyclopts import App, Parameter, validators

from awoe.core.errors import UserError
from benchmarks import (
    alarms,
    explanations,
    files,
    first_minute,
    job,
    learners,
    many_keys,
    per_topic,
    plus,
    proportion,
    serving,
    workers,
)
from benchmarks.payments import study
from benchmarks.report import machine
from benchmarks.tables import backtests, numbers, quick_labels, text
from benchmarks.tables import study as tables
from tests.support.maven import has_java_and_maven

PARTS: dict[str, Callable[[float], None]] = {
    "tables": tables.real_tables,
    "cards": tables.cards,
    "clicks": quick_labels.clicks,
    "backtests": backtests.backtests,
    "numbers": numbers.numbers,
    "text": text.free_text,
    "alarms": alarms.everything,
    "awoe": partial(learners.beside_moa, "awoe", "OAUE"),
    "awoe-plus": partial(learners.beside_moa, "awoe-plus", "adaptive random forest"),
    "river": learners.beside_river,
    "explanations": explanations.planted_rule,
    "growth": learners.growth,
    "proportion": proportion.proportion,
    "files": files.long_files,
    "first-minute": first_minute.first_minute,
    "job": job.throughput,
    "job-latency": job.latency,
    "worker": workers.throughput,
    "serve": serving.requests,
    "serve-lag": serving.lag,
    "scaling": workers.scaling,
    "per-topic": per_topic.flights,
    "many-keys": many_keys.many_keys,
    "payments": study.beside_river,
    "accuracy": learners.accuracy,
    "plus-accuracy": plus.whole_streams,
    "plus-halves": plus.halves,
    "ablation": plus.ablation,
}
ONLY_WHEN_NAMED = ("accuracy", "plus-accuracy", "plus-halves", "ablation")
WITHOUT_JAVA = {
    "files",
    "first-minute",
    "growth",
    "proportion",
    "tables",
    "cards",
    "clicks",
    "backtests",
    "numbers",
    "text",
    "plus-halves",
}

app = App(name="python -m benchmarks", version_flags=())


@app.default
def bench(*parts: str, scale: Annotated[float, Parameter(validator=validators.Number(gte=0.1))] = 1) -> None:
    """Measure awoe beside its peers, and print Markdown tables.

    Parameters
    ----------
    parts
        Which to run, of those in docs/benchmarks.md. Default: all but those on accuracy, which take long.
    scale
        Multiplies the length of every stream. Below 1, some parts also run fewer rounds.
    """
    if unknown := set(parts) - PARTS.keys():
        sys.exit(f"no part is named {unknown.pop()}: choose from {', '.join(PARTS)}")
    if not (has_java_and_maven() or (parts and WITHOUT_JAVA.issuperset(parts))):
        sys.exit("the benchmarks need Java 17 and Maven, for MOA and for Kafka")
    logging.basicConfig(level=logging.ERROR)  # clients would remark on each broker that a part shuts down
    print(f"Measured on {machine()}" + (f" Streams were {scale:g} times their length." if scale != 1 else ""))
    for part in parts or [name for name in PARTS if name not in ONLY_WHEN_NAMED]:
        began = time.monotonic()
        try:
            PARTS[part](scale)
        except UserError as error:
            sys.exit(str(error))
        print(f"({part} took {time.monotonic() - began:.0f} s)", file=sys.stderr)


app()
