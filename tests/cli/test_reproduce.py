import polars as pl
import pytest
from matplotlib.image import imread

from safelfd.experiments.papers.reproduction import STUDIES


def test_a_quick_run_of_everything_writes_tables_and_figures(cli, tmp_path):
    status, out, _ = cli("reproduce", "all", "--out", tmp_path / "new", "--quick", "--workers", 1)
    assert status == 0
    assert "did not converge" not in out
    for name, study in STUDIES.items():
        means = pl.read_csv(tmp_path / f"new/{name}.csv")
        assert means["published"].count() == len(study.published)
        assert set(study.panels) <= set(means["measure"])
        replicates = pl.read_csv(tmp_path / f"new/{name}-replicates.csv")
        place = ["measure", "series", "x"]
        again = replicates.group_by(place).agg(pl.mean("value"))
        both = means.join(again, on=place, nulls_equal=True)
        assert len(both) == len(again)
        assert both["mean"].to_list() == pytest.approx(both["value"].to_list())
        assert imread(tmp_path / f"new/{name}.png").std() > 0


def test_an_unknown_name_is_refused_before_anything_is_written(cli, tmp_path):
    status, _, err = cli("reproduce", "figure9", "--out", tmp_path / "new")
    assert status == 2
    assert "figure1-terminal" in err
    assert not (tmp_path / "new").exists()
