import numpy as np
import pytest
from scipy import stats

import chordwalk as cw
from harness import assert_means

MIXED = """
constraints = ["a + b <= 1"]
forbidden = [{ rain = "heavy", lanes = 1 }]

[inputs]
a = [0, 1]
b = [0, 1]
mass = { distribution = "normal", mean = 10, sd = 2, low = 10 }
rain = { none = 0.5, heavy = 0.5 }
lanes = { 1 = 0.5, 2 = 0.5 }
"größe" = 3

[simulator]
command = ["never", "run"]
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "inputs.toml").write_bytes(text.encode(encoding))
        return cw.read(tmp_path / "inputs.toml")

    return read


def test_a_study_file_samples_to_its_distribution(read):
    space = read(MIXED)
    assert space.categories == {"rain": ("none", "heavy"), "lanes": (1, 2)}
    draws = cw.sample(space, draws=2000, seed=1).draws
    assert_means(draws[..., :5], [1 / 3, 1 / 3, 10 + 2 * np.sqrt(2 / np.pi), 1 / 3, 2 / 3])
    assert (draws[..., 5] == 3).all()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_saved_on_windows(read, encoding):
    assert read(MIXED.replace("\n", "\r\n"), encoding).names[-1] == "größe"


@pytest.mark.parametrize(
    ("table", "law"),
    [
        ('"lognormal", mu = 1, sigma = 0.5', stats.lognorm(0.5, scale=np.e)),
        ('"Uniform", low = 2, high = 5', stats.uniform(2, 3)),
        ('"loguniform", low = 1, high = 100', stats.loguniform(1, 100)),
        ('"triangular", low = 1, mode = 2, high = 5', stats.triang(0.25, 1, 4)),
        ('"weibull_min", c = 2, scale = 3', stats.weibull_min(2, scale=3)),
        ('"norm", low = -1, high = 2', stats.truncnorm(-1, 2)),
        ('"poisson", mu = 3', stats.poisson(3)),
    ],
)
def test_distributions(read, table, law):
    marginal = read(f"inputs.x = {{ distribution = {table} }}").marginals["x"]
    levels = np.array([0.1, 0.5, 0.8])
    assert marginal.quantile(levels) == pytest.approx(law.ppf(levels))


@pytest.mark.parametrize(
    ("value", "states"),
    [
        ('{ "0.5" = 1, -2 = 1 }', (0.5, -2)),
        ("{ 007 = 1, 8 = 1 }", ("007", "8")),
        ("{ states = [1, 2] }", (1, 2)),
        ("{ low = 0.9, high = 0.1 }", ("low", "high")),
        ("[true, false]", (True, False)),
        ('"dry"', ("dry",)),
    ],
)
def test_states(read, value, states):
    assert read(f"inputs.x = {value}").categories == {"x": states}


def test_tables_and_evidence(read):
    space = read("""
        inputs = { rain = { no = 0.8, yes = 0.2 }, road = ["dry", "wet"] }
        tables."road | rain" = { no = [0.9, 0.1], yes = [0.2, 0.8] }
        given = { road = "wet" }
    """)
    assert_means(cw.sample(space, draws=1000, seed=1).draws[..., 0], 2 / 3)


def test_a_model_file_is_found_beside_the_study(read, tmp_path):
    (tmp_path / "box.toml").write_text("inputs = { a = [0, 1], b = [0, 1] }")
    assert read('model = "box.toml"\nconstraints = ["a <= b"]').dependent == ("a", "b")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[input]\nx = [0, 1]", "Unknown key 'input'. Did you mean 'inputs'"),
        ("", r"either an \[inputs\] table or a file"),
        ("inputs = 3", "inputs should be a table"),
        ("[inputs]\nx = [0,5, 1", "not valid TOML"),
        ('[inputs]\nx = [0, 1]\nconstraints = ["x <= 0.5"]', "move it above the first"),
        ("inputs.x = { low = 10, high = 40 }", r"ambiguous. Write a range as \[10, 40\]"),
        ("inputs.x = { mean = 10, sd = 4 }", "inputs.x is ambiguous"),
        ("inputs.x = { 0.5 = 1, 1.5 = 1 }", "in quotes"),
        ('inputs.x = ["0", "1,5"]', "in quotes"),
        ('inputs.x = { distrbution = "normal" }', "Did you mean 'distribution'"),
        ('inputs.x = { distribution = "normall" }', "Did you mean 'normal'"),
        ('inputs.x = { distribution = "normal", mean = 0, std = 1 }', "Did you mean 'sd'"),
        ('inputs.x = { distribution = "normal", mean = 0 }', "needs sd"),
        ('inputs.x = { distribution = "normal", mean = 0, sd = -1 }', "invalid parameters"),
        ('inputs.x = { distribution = "normal", mean = "0", sd = 1 }', "x.mean should be a num"),
        ('inputs.x = { distribution = "expon", high = -1 }', "leave nothing"),
        ("inputs.x = { states = [1, 2], weights = [1] }", "list of 2 numbers"),
        ("inputs.x = { states = [1, 2], weight = [1, 3] }", "Did you mean 'weights'"),
        ('model = "inputs.toml"', "names a model file in its turn"),
        ('model = "absent.lp"', "absent.lp"),
    ],
)
def test_errors_name_the_key(read, text, message):
    with pytest.raises(cw.ChordwalkError, match=message):
        read(text)
