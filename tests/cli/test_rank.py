import json
import re
import shlex

import dataset_writers as write
import numpy as np
import pytest
import spoilt


@pytest.fixture
def pairs():
    found = spoilt.teleoperated(20, np.random.default_rng(0), joints=4, frames=60)
    found[13] = tuple(x[:20] for x in found[13])
    found[2][0][:, 3] = found[2][1][:, 3] = 0
    return found


def test_lerobot_ids_and_report(cli, tmp_path, pairs):
    root = write.lerobot(tmp_path / "set", pairs, names=["pan", "lift", "elbow", "<b>$grip$"])
    files = {path: path.read_bytes() for path in root.rglob("*.*")}
    run = cli("rank", root, "--report", tmp_path / "ranking.html")
    assert run.status == 0 and run.out.startswith("2 of 20 episodes are outliers")
    assert '--operation.episode_indices "[2, 13]"' in run.out and "videos were skipped" in run.out
    kept = json.loads(re.search(r'--dataset.episodes="(.*)"', run.out)[1])
    assert kept == sorted(set(range(20)) - {2, 13})
    page = (tmp_path / "ranking.html").read_text("utf-8")
    assert "&lt;b&gt;$grip$ never opened or closed" in page and page.count("image/svg") == 5
    assert {path: path.read_bytes() for path in root.rglob("*.*")} == files
    without = shlex.split(re.search("--exclude .*", run.out)[0])
    result = json.loads(cli("rank", root, *without, "--json").out)
    assert (result["outliers"], result["kept"]) == ([], kept)


def test_robomimic_json_and_operators(cli, tmp_path, pairs):
    masks = {"operator_1": range(10), "operator_2": range(10, 20)}
    path = write.robomimic(tmp_path / "lift.hdf5", pairs, masks, failed=[7])
    result = json.loads(cli("rank", path, "--json", "--keep", "0.5").out)
    worst, scores = result["episodes"][0], [episode["score"] for episode in result["episodes"]]
    assert (worst["episode"], worst["operator"]) == ("demo_7", "operator_1")
    assert worst["reason"].startswith("labelled a failure") and scores == sorted(scores)[::-1]
    assert result["outliers"] == ["demo_2", "demo_7", "demo_13"] and len(result["kept"]) == 10
    assert sorted(operator["outliers"] for operator in result["operators"]) == [1, 2]
    assert (
        f'create_hdf5_filter_key("{path}", ["demo_0", "demo_1", "demo_3"' in cli("rank", path).out
    )


def test_several_files_or_their_pattern(cli, tmp_path, pairs):
    for number, pair in enumerate(pairs):
        header = "q0,q1,q2,q3,u0,u1,u2,u3"
        np.savetxt(
            tmp_path / f"{number}.csv", np.hstack(pair), "%.5f", ",", header=header, comments=""
        )
    options = "--state", "q*", "--action", "u*", "--json", "--report", tmp_path / "ranking.html"
    for sources in [tmp_path / "*.csv"], list(tmp_path.glob("*.csv")):
        assert json.loads(cli("rank", *sources, *options).out)["outliers"] == [2, 13]


def test_model_takes_one_task_of_a_data_set(cli, tmp_path, pairs):
    root = write.lerobot(tmp_path / "set", pairs, tasks=["pour", "stack"] * 10)
    options = "--out", tmp_path / "problem", "--clusters", 6, "--action-clusters", 3, "--json"
    refused = cli("model", root, *options)
    assert refused.status == 2 and "has 2 tasks" in refused.err
    result = json.loads(cli("model", root, *options, "--task", "stack").out)
    assert result["coverage"]["steps"] == sum(len(x) for x, _ in pairs[1::2])
