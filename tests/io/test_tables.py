import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest

from safelfd.errors import InputError
from safelfd.io import delimited, files
from safelfd.io.tables import label_column, read_table, write_table
from safelfd.model.labels import Labels

CLEAN = "state,next_state,probability\n3,café,0.25\n10,quai,0.75\n"
COLUMNS = "state", "next_state", "probability"
SAVED = {
    "semicolons": "state;next_state;probability\n3;café;0,25\n10;quai;0,75\n",
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "header spelling": CLEAN.replace("state,next_state", " STATE ,Next State"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "The state, by shift\nExported;2024\n\n" + CLEAN,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "pandas index": ",state,next_state,probability\n0,3,café,0.25\n1,10,quai,0.75\n",
    "index read again": "Unnamed: 0,state,next_state,probability\n0,3,café,.25\n1,10,quai,.75",
    "whole numbers with a point": CLEAN.replace("3,", "3.0,").replace("10,", "1.0e+01,"),
    "decomposed accent": unicodedata.normalize("NFD", CLEAN),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": '"state", "next_state", "probability"\n"3", "café", "0,25"\n"10", "quai", "0,75"',
    "separator ends each row": CLEAN.replace("5\n", "5,\n"),
}


def contents(source):
    table = read_table(source, COLUMNS)
    assert table.others(*COLUMNS) == []
    return (
        table.labels("state"),
        table.indices("next_state", ["quai", "café"]).tolist(),
        table.numbers("probability").tolist(),
    )


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize("how", SAVED)
def test_files_as_people_save_them(saved, how):
    assert contents(saved(SAVED[how])) == ((3, 10), [1, 0], [0.25, 0.75])


def test_frames_and_parquet(tmp_path):
    data = {"state": [3.0, 10.0], "next_state": ["café ", "quai"], "probability": [0.25, 0.75]}
    frame = pd.DataFrame(data, index=[7, 2])
    frame.to_parquet(parquet := tmp_path / "a [1].parquet")
    categorical = frame.astype({"next_state": "category", "state": "Int64"})
    polars = pl.DataFrame(data)
    for source in (
        data,
        frame,
        frame.set_index("state"),
        categorical,
        parquet,
        polars,
        polars.lazy(),
    ):
        assert contents(source) == ((3, 10), [1, 0], [0.25, 0.75])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("state,next_state,probability\n", "no rows"),
        ("state,to,probability\n1,2,3\n", "no column 'next_state'"),
        ("state,state,next_state,probability\n1,1,2,3\n", "two columns named 'state'"),
        ("Title\n\n" + CLEAN + "\n4,quai,NaN\n", "line 7: probability is 'NaN'"),
        (CLEAN + '"4\n",quai,1\n5,quai,\n', "line 6: probability is empty"),
        (CLEAN + "4,cafe,1\n", "line 4: next_state is 'cafe'.*quai, café"),
        (CLEAN + "4,quai,0,5\n", "line 4: there are more cells"),
        (CLEAN + "4,quai,0,5,6\n", "line 4: there are more cells"),
        (CLEAN + '4,"quai,1\n5,quai,1\n', "line 4: a quotation mark"),
        (CLEAN + '4,quai,"1,234"\n', "line 4.*decimals or thousands"),
        (SAVED["semicolons"] + "4;quai;1.234\n", "line 4.*decimals or thousands"),
        (CLEAN.encode("cp1252"), "line 2: this is not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_errors_name_the_file_and_the_true_line(saved, text, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        contents(saved(text))


def test_other_files_are_refused(saved, tmp_path):
    for path, message in [
        (tmp_path / "absent.csv", "cannot read"),
        (tmp_path, "cannot read"),
        (saved(CLEAN, "a.parquet"), "not a Parquet file"),
        (saved(CLEAN, "a.xlsx"), "workbook"),
    ]:
        with pytest.raises(InputError, match=message):
            contents(path)


def test_a_misspelt_optional_column_is_not_ignored():
    with pytest.raises(InputError, match="'outcomes': name it 'outcome'"):
        read_table({"state": [1], "outcomes": ["bad"]}, ["state"], ["outcome"])


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
def test_labels_survive_a_round_trip(tmp_path, suffix):
    labels = [
        "NA",
        "007",
        "7",
        "=1+1",
        "'=1",
        "-a",
        "@x",
        "1-2",
        "'s",
        'a,"b"',
        "é\n日",
        "null",
        "-3",
    ]
    path = tmp_path / f"table.{suffix}"
    write_table({"=state": label_column(labels, np.arange(len(labels)))}, path)
    table = read_table(path, ["=state"])
    assert set(table.labels("=state")) == set(labels)
    assert table.indices("=state", Labels(labels), True).tolist() == list(range(len(labels)))


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    write_table({"=a": ["=1+1", "007", "-2", "up"], "b": [-1.5] * 4}, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().split() == [
        "'=a,b", "'=1+1,-1.5", "'007,-1.5", "-2,-1.5", "up,-1.5"
    ]  # fmt: skip


def test_labels_have_a_natural_order():
    table = read_table({"state": ["room10", "room2", "3.0", "3", "007"]}, ["state"])
    assert table.labels("state") == ("3", "007", "room2", "room10")


def test_full_width_digits_name_the_same_episode():
    table = read_table({"episode": ["2", "２", "１０", "10"]}, ["episode"])
    episode, names = table.episodes()
    assert (episode.tolist(), list(names)) == ([0, 0, 1, 1], [2, 10])


def test_outcome_spellings():
    words = ["Success", "FAILURE", "true", "False", "1.0", "0", "good", "Bad", "yes", "NO"]
    assert read_table({"outcome": words}, ["outcome"]).failed().tolist() == [False, True] * 5
    table = read_table({"row": [0, 1, 2, 3], "outcome": [None, "bad", None, "good"]}, ["outcome"])
    assert table.failed("outcome", np.array([0, 0, 1, 2])).tolist() == [True, True, False, False]
    with pytest.raises(InputError, match=r"row 3.*say that it failed"):
        table.failed("outcome", np.array([0, 1, 2, 1]))


@pytest.mark.parametrize(
    ("module", "limit"),
    [(files, "MAX_BYTES"), (delimited, "MAX_COLUMNS"), (delimited, "MAX_TABLE_CELLS")],
)
def test_limits(saved, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match="past the limit"):
        contents(saved(CLEAN))
