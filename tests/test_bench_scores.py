"""The table of held-out scores, on tables whose right scores are known."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from bench import scores


def test_every_learner_finds_a_plain_rule_in_text_with_missing_values(tmp_path, monkeypatch):
    pytest.importorskip("ydf")
    monkeypatch.setattr(scores, "MOST_SPLITS", 1)
    rng = np.random.default_rng(0)
    code = rng.integers(0, 3, 400)
    X = pd.DataFrame({"text": np.array(["p", "q", "r"])[code], "other": rng.choice(["u", None], 400)})
    X.assign(income=code == 1).to_parquet(tmp_path / "adult.parquet")
    X.assign(**{"class": code}).to_parquet(tmp_path / "car.parquet")
    X.assign(price=10.0 * code).to_parquet(tmp_path / "diamonds.parquet")
    arguments = ["adult", "car", "diamonds", "--data", str(tmp_path), "--rows", "300"]
    lines = CliRunner().invoke(scores.scores, arguments, catch_exceptions=False).stdout.splitlines()
    rows = [line.strip("| ").split(" | ") for line in lines[4:7]]
    assert "At most 300" in lines[0]
    assert [row[:3] for row in rows] == [["adult", "300", "AUC"], ["car", "300", "accuracy"], ["diamonds", "300", "R²"]]
    assert np.array([row[3:] for row in rows], float).min() > 0.95


@pytest.mark.parametrize(
    ("leads", "verdict"), [([0.1, -0.02], "met"), ([0.1, -0.04], "missed"), ([0, -0.01], "missed")]
)
def test_a_target_needs_the_mean_and_every_table(leads, verdict):
    results = pd.DataFrame({name: [0.0, 0.0] for comparison in scores.COMPARISONS for name in comparison})
    results["Pruned tree"] = leads
    assert next(scores.verdicts(results)).endswith(f"Target {verdict}.")


def test_absent_tables_are_named(tmp_path):
    result = CliRunner().invoke(scores.scores, ["--data", str(tmp_path)])
    assert result.exit_code == 2
    assert "adult.parquet" in result.output
