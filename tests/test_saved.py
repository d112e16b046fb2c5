import json
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
import saved_fits
from polars.testing import assert_frame_equal
from saved_fits import ADDED, EXPRS, NAMES, TRAIN, WIDE

import polars_scale as ps
from polars_scale._transforms.base import TRANSFORMS

RELEASED = Path(__file__).parent / "saved"


def expected(name):
    """Return what the inline expressions give, or scikit-learn, or plain Polars."""
    if name in saved_fits.CONVERTED:
        peer = saved_fits.estimator(name)
        columns = list(peer.get_feature_names_out())
        numbers = pl.DataFrame(peer.transform(WIDE), columns, orient="row")
        return numbers.cast({pl.selectors.starts_with("ordinalencoder"): pl.UInt32})
    if name == "lump_onehot":
        categories = ("a", "other", "é")
        return WIDE.with_columns(
            (pl.col("g") == c).cast(pl.UInt8).alias(f"g_{c}") for c in categories
        )
    if name == "intervals":
        # The thirds of 1.5, 2, 3, 4, 5, 7, 8 and 60 end at 10/3 and 19/3.
        labels = ["[-inf, 3.33)", "[3.33, 6.33)", "[6.33, inf)"]
        return WIDE.with_columns(
            f=pl.Series(labels, dtype=pl.Enum(labels))[[0, 0, 0, 1, 1, 2, 2, 2]]
        )
    exprs = (EXPRS | ADDED)[name]
    return WIDE.select(exprs) if name == "dropping" else WIDE.with_columns(exprs)


@pytest.mark.parametrize(
    "path", sorted(RELEASED.glob("*/*.json")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_released_files_keep_their_meaning(path):
    # The power that scikit-learn finds moves a little with the version of SciPy.
    slack = 1e-4 if path.stem in saved_fits.CONVERTED else 1e-8
    result = ps.load(path).transform(WIDE)
    assert_frame_equal(result, expected(path.stem), rel_tol=1e-6, abs_tol=slack)


@pytest.mark.parametrize("name", ["frequency", "woe", "target_encode", "array", "shared"])
def test_a_released_file_can_be_updated(name):
    new = WIDE.with_columns(pl.col("x", "w") * 3, pl.col("g").reverse())
    both = pl.concat([WIDE, new])
    updated = ps.load(RELEASED / "v2" / f"{name}.json").updated(new)
    assert_frame_equal(updated.transform(both), both.with_columns(ADDED[name]), rel_tol=1e-9)


def test_format_1_keeps_the_rules_that_it_was_fitted_under(tmp_path):
    rows = pl.DataFrame(
        {"tied": [17004], "tenths": [0.3], "noise": [1 + 2**-51], "x": [2500], "g": ["b"]}
    )
    fitted = ps.load(RELEASED / "v1_rules.json")
    fitted.save(tmp_path / "again.json")
    # Ranges of 0 counted as 1, the middle edge was just above 0.3, and two ulps were a range.
    for each in (fitted, ps.load(tmp_path / "again.json")):
        assert each.transform(rows).row(0) == (17000, 1, 1, 1000, "b")


def test_every_transform_has_a_released_file():
    documents = (json.loads(path.read_bytes()) for path in RELEASED.glob("*/*.json"))
    assert {step["transform"] for document in documents for step in document["steps"]} == set(
        TRANSFORMS
    )


def test_another_process_gets_the_same_bits(tmp_path):
    WIDE.write_ipc(tmp_path / "train")
    fits = {name: saved_fits.fit(name) for name in NAMES}
    for name, fitted in fits.items():
        fitted.save(tmp_path / f"{name}.json")
        json.loads((tmp_path / f"{name}.json").read_bytes(), parse_constant=pytest.fail)
    script = """
import pathlib, polars as pl, polars_scale as ps
for path in pathlib.Path().glob("*.json"):
    ps.load(path).transform(pl.read_ipc("train")).write_ipc(path.stem)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for name, fitted in fits.items():
        assert_frame_equal(pl.read_ipc(tmp_path / name), fitted.transform(WIDE), check_exact=True)


@pytest.fixture
def path(tmp_path):
    ps.fit(TRAIN, EXPRS["robust"], *EXPRS["bin"][1::2], z=pl.col("f").scale.zscore()).save(
        tmp_path / "fit.json"
    )
    return tmp_path / "fit.json"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_again_by_an_editor(path, encoding):
    expected = ps.load(path).transform(TRAIN)
    document = json.loads(
        path.read_bytes(), parse_float=lambda text: int(v) if (v := float(text)).is_integer() else v
    )
    path.write_text(
        json.dumps(document, sort_keys=True, indent="\t", ensure_ascii=False),
        encoding,
        newline="\r\n",
    )
    assert_frame_equal(ps.load(path).transform(TRAIN), expected, check_exact=True)


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        (["version"], 3, "version 3 is newer.*upgrade"),
        (["format"], "other", "not a polars_scale fit"),
        (["unseen"], "global", "`global` does not match"),
        (["inputs", "x"], "read_csv", "unknown dtype 'read_csv'"),
        (["inputs", "x"], None, "dtype of input 'x'.*got `null`"),
        (["inputs", "at", "time_zone"], "Mars/Olympus", "dtype of input 'at'.*Mars/Olympus"),
        (
            ["groups", 0, 0, "values", 0],
            {"decimal": "NaN"},
            "step 0.*decimal 'NaN' is not a finite",
        ),
        (["inputs", "x"], "String", "'x' is String"),
        (["steps", 0, "transform"], "os.system", "unknown transform 'os.system'"),
        (["steps", 0, "options", "quantiles"], [0.9, 0.1], "step 0 is inconsistent: `quantiles`"),
        (["steps", 0, "statistics", "median"], [1.0], "'median' does not match the groups"),
        (["steps", 0, "statistics", "lower", 0], 99, "'lower' is above 'upper'"),
        (["steps", 0, "statistics", "upper", 0], "1", "not a finite number"),
        (["steps", 3, "statistics", "edges", 0], [1, 2], "'edges' has the wrong length"),
        (["steps", 4, "statistics", "deviation"], -1, "'deviation' is negative"),
        (["steps", 4, "statistics"], {}, "its statistics are"),
        (["steps", 4], {}, r"missing required field `transform` - at `\$.steps\[4\]`"),
        (["outputs", 0, "step"], -1, "no step -1"),
        (["outputs", 0, "name"], "z", "duplicate output names"),
        (["groups", 0, 0, "values", 1], "a", "listed twice"),
    ],
)
def test_an_inconsistent_file(path, keys, value, message):
    entry = document = json.loads(path.read_bytes())
    for key in keys[:-1]:
        entry = entry[key]
    entry[keys[-1]] = value
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=rf"cannot load .*fit\.json: .*{message}"):
        ps.load(path)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("v1/maxabs", '"known": true', '"known": 1', "step 0.*'known' is not true or false"),
        (
            "v2/center",
            '"rest": 0.2',
            '"rest": 1000000000000000000000.2',
            "'mean'.*not a 64-bit number",
        ),
        ("v2/maxabs", '"rows": 8', f'"rows": {10**400}', "step 0.*`rows` is not a count"),
        ("v2/interact", '"left": 1', f'"left": {2**53}', "step 1.*only 2 columns"),
        ("v2/shared", '"w": "Float64"', '"w": "UInt64"', "step 0.*pool differ in dtype"),
        ("v2/lump", '"g": "String"', '"g": {"type": "Enum", "categories": ["a"]}', "Enum.*lacks"),
    ],
    ids=["known", "rest", "rows", "left", "pool", "enum"],
)
def test_an_impossible_entry(tmp_path, file, old, new, message):
    path = tmp_path / "fit.json"
    path.write_bytes((RELEASED / f"{file}.json").read_bytes().replace(old.encode(), new.encode()))
    with pytest.raises(ValueError, match=message):
        ps.load(path)


@pytest.mark.parametrize(
    "expr",
    [
        ps.shared(pl.col("x", "f", "y").scale.zscore().scale.minmax()),
        ps.shared(pl.col("g", "e").scale.frequency()),
        pl.col("e").scale.woe("y"),
    ],
    ids=["numbers", "text", "enum"],
)
def test_mixed_dtypes_and_enums_load(expr, tmp_path):
    ps.fit(WIDE, expr).save(tmp_path / "fit.json")
    assert_frame_equal(ps.load(tmp_path / "fit.json").transform(WIDE), WIDE.with_columns(expr))


def test_a_file_saved_again_in_a_legacy_encoding(path):
    path.write_text(path.read_text("utf-8"), "cp1252")
    with pytest.raises(ValueError, match=r"fit\.json: .*not saved as UTF-8"):
        ps.load(path)


def test_numbers_may_be_written_as_floats(tmp_path):
    frame, path = pl.DataFrame({"x": [1, 2]}), tmp_path / "fit.json"
    ps.fit(frame, pl.col("x").scale.center()).save(path)
    document = json.loads(path.read_bytes())
    document["steps"][0]["statistics"].update(mean=1.25, count=2.0)
    path.write_text(json.dumps({**document, "version": float(document["version"])}))
    assert ps.load(path).transform(frame)["x"].to_list() == [-0.25, 0.75]


@pytest.mark.parametrize("size", [0, 1, 500, -3])
def test_a_truncated_file(path, size):
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(ValueError, match=r"fit\.json: it is truncated"):
        ps.load(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full_disk(_):
        raise OSError("no space left")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space left"):
        saved_fits.fit("log").save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_killed_save_leaves_the_old_file(path):
    before = path.read_bytes()
    script = f"""
import os, polars_scale as ps
os.fsync = lambda _: os._exit(9)
ps.load({str(RELEASED / "v1" / "log.json")!r}).save({str(path)!r})
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 9
    assert path.read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_saving_keeps_a_link_and_a_private_mode(path):
    path.chmod(0o600)
    link = path.with_name("latest.json")
    link.symlink_to(path)
    saved_fits.fit("log").save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert ps.load(path).outputs == ["x"]
