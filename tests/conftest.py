import polars as pl
import pytest
from hypothesis import HealthCheck, settings
from polars.io.plugins import register_io_source
from ways import WAYS

from polars_scale._scan import passes

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), derandomize=False, max_examples=2000
)
settings.load_profile("quick")


@pytest.fixture(params=WAYS)
def way(request):
    return WAYS[request.param]


@pytest.fixture
def small_memory(monkeypatch):
    """Make a few thousand rows count as larger than memory."""
    monkeypatch.setattr(passes, "BATCH_VALUES", 3_000)
    monkeypatch.setattr(passes, "KEPT_VALUES", 100)


@pytest.fixture
def counted():
    """Return a function that gives a lazy source, and the list of its reads."""

    def make(frame):
        reads = []

        def source(columns, predicate, rows, _):
            reads.append(columns)
            batch = frame if rows is None else frame.head(rows)
            batch = batch.filter(pl.lit(True) if predicate is None else predicate)
            yield batch if columns is None else batch.select(columns)

        return register_io_source(source, schema=frame.schema), reads

    return make
