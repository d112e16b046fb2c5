import polars as pl
import pytest
from ways import build

import polars_scale as ps

BAD_CALLS = [
    ("minmax(1, 1)", ValueError, "low=1.0 and high=1.0"),
    ("minmax(0, inf)", ValueError, "finite number, got inf"),
    ("minmax('0')", TypeError, "`low` must be a number, got '0'"),
    ("minmax(clip='yes')", TypeError, "True or False, got 'yes'"),
    ("zscore(ddof=-1)", ValueError, "from 0 to 255, got -1"),
    ("zscore(ddof=0.5)", TypeError, "integer.*got 0.5"),
    ("robust(quantiles=(25, 75))", ValueError, r"0 <= low < high <= 1, got \(25, 75\)"),
    ("winsorize(quantiles=0.1)", TypeError, "list of two levels, got 0.1"),
    ("impute('most')", ValueError, "'median', 'mode' or a number, got 'most'"),
    ("impute(None)", TypeError, "got None"),
    ("bin(0)", ValueError, "from 1 to 100,000, got 0"),
    ("bin(10**9)", ValueError, "from 1 to 100,000, got 1000000000"),
    ("bin(2000, method='kmeans')", ValueError, "from 1 to 1,000, got 2000"),
    ("bin(True)", TypeError, "got True"),
    ("bin(2.5)", TypeError, "got 2.5"),
    ("bin([])", ValueError, "inner edges, got 0"),
    ("bin([2, 1])", ValueError, r"increasing edges, got \[2, 1\]"),
    ("bin([1, inf - inf])", ValueError, "got nan"),
    ("bin([1], method='quantile')", ValueError, "must be a count"),
    ("bin(method='equal')", ValueError, "'uniform', 'quantile', 'kmeans', 'target', got 'equal'"),
    ("bin(closed='both')", ValueError, "'left', 'right', got 'both'"),
    ("bin(2, labels=['a'])", ValueError, "2 different strings"),
    ("bin(2, labels=['a', 'a'])", ValueError, "2 different strings"),
    ("bin(2, labels='ab')", TypeError, "list of strings, or .intervals., got 'ab'"),
    ("log(1)", ValueError, "above 0 and not 1, got 1"),
    ("log(strict=None)", TypeError, "True or False, got None"),
    ("boxcox('auto')", TypeError, "`lmbda` must be a number"),
    ("quantile(1)", ValueError, "from 2 to 100,000, got 1"),
    ("quantile(output='gauss')", ValueError, "'uniform', 'normal', got 'gauss'"),
    ("onehot(['a', 'a'])", ValueError, "different values"),
    ("onehot(['a', 1])", TypeError, "values of one type"),
    ("onehot(range(10**12))", ValueError, "1,000,000,000,000 columns"),
    ("bin(30_000).scale.onehot()", ValueError, "30,000 columns"),
    ("poly(1)", ValueError, "from 2 to 1,023, got 1"),
    ("cyclic(0)", ValueError, "above 0, 'day', 'week' or 'year', got 0"),
    ("cyclic('month')", ValueError, "got 'month'"),
    ("cyclic(24, harmonics=0)", ValueError, "`harmonics`.*got 0"),
    ("time_of_day('soon')", ValueError, "duration such as '15m', got 'soon'"),
    ("time_of_day('2d')", ValueError, "at most a day"),
    ("time_of_day(3)", TypeError, "got 3"),
]


@pytest.mark.parametrize(("call", "error", "message"), BAD_CALLS)
def test_a_bad_argument_is_refused_at_the_call(call, error, message):
    with pytest.raises(error, match=message):
        build(call)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ps.polynomial([]), "`columns` must be one or more"),
        (lambda: ps.polynomial("a", 1), "`degree`"),
        (lambda: ps.interact("a", 3), "`right` must be one or more"),
        (lambda: ps.normalize_rows("a", "l3"), "'l1', 'l2', 'max', got 'l3'"),
        (
            lambda: ps.fit(pl.DataFrame(), build("log()"), unseen="skip"),
            "'raise', 'null', 'global'",
        ),
        (lambda: ps.fit(pl.DataFrame()), "no expression to fit"),
        (lambda: ps.fit([], build("log()")), "list of parts is empty"),
    ],
)
def test_functions_check_their_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
