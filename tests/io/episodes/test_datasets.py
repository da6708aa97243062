import json
import subprocess
import sys

import dataset_writers as write
import h5py
import numpy as np
import polars as pl
import pytest
from gymnasium import spaces
from minari.data_collector.episode_buffer import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

import safelfd as sl

pytestmark = pytest.mark.filterwarnings("ignore:.*(images and videos|not used)")

RNG = np.random.default_rng(0)
PAIRS = [tuple(np.float32(RNG.normal(size=(2, 4 + i % 3, 3)))) for i in range(12)]
STATES, ACTIONS = (np.concatenate(side) for side in zip(*PAIRS, strict=True))
JOINTS = ["pan", "lift", "grip"]
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
TASKS = ["pick the cube"] * 8 + ["open the drawer"] * 4


def edit_info(root, **changes):
    path = root / "meta/info.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def last_file(root):
    return max(root.glob("data/*/*"))


@pytest.mark.parametrize(
    "version, names",
    [("v2.0", {"motors": JOINTS}), ("v2.1", [JOINTS]), ("v3.0", JOINTS), ("v3.0", None)],
)
def test_lerobot(tmp_path, version, names):
    with pytest.warns(UserWarning, match="skipped.*observation.images.top"):
        episodes = sl.read_episodes(write.lerobot(tmp_path, PAIRS, version, names=names))
    assert np.array_equal(episodes.states, STATES) and np.array_equal(episodes.actions, ACTIONS)
    assert episodes.state_names == tuple(f"state_{j}" for j in (JOINTS if names else range(3)))
    assert (episodes.ids, episodes.format) == (tuple(range(12)), "lerobot")
    assert episodes.states.dtype == np.float32 and len(episodes.notes) == 1
    assert episodes.terminated is None and not episodes.labelled.any()


def test_lerobot_flags_embeddings_and_bookkeeping(tmp_path):
    def extra(number, frames):
        step = np.arange(frames)
        return {
            "next.success": (step == 1) & (number != 2),
            "next.done": step >= frames - 2,
            "next.truncated": (step == frames - 1) & (number == 5),
            "next.reward": step * 1.0,
            "clip": np.ones((frames, 2)),
            "observation.images.top_embedding": np.ones((frames, 2)),
            "observation.images.wrist": [{"bytes": b"png", "path": "a"}] * frames,
            "observation.language.tokens": np.ones((frames, 5), int),
            "observation.timestamp": step / 30,
        }

    episodes = sl.read_episodes(write.lerobot(tmp_path, PAIRS, extra=extra))
    embedded = [f"state_{key}_{i}" for key in ("clip", "images.top_embedding") for i in (0, 1)]
    assert list(episodes.state_names[3:]) == embedded
    assert np.flatnonzero(episodes.failed).tolist() == [2] and episodes.labelled.all()
    assert np.flatnonzero(~episodes.terminated).tolist() == [5]
    for state, width in ("observation.state", 3), (["clip", "state_0"], 3), ("clip", 2):
        assert sl.read_episodes(tmp_path, sl.LogColumns(state=state)).states.shape[1] == width


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_selection(tmp_path, version):
    root = write.lerobot(tmp_path, PAIRS, version, TASKS, JOINTS)
    for options, ids in [
        ({"episodes": "[1, 4-6]", "exclude": [5]}, (1, 4, 6)),
        ({"task": "Drawer"}, (8, 9, 10, 11)),
        ({"task": 1, "mask": "train"}, (8, 9, 10)),
    ]:
        episodes = sl.read_episodes(root, **options)
        assert episodes.ids == ids and np.array_equal(episodes[1].states, PAIRS[ids[1]][0])
    assert sl.read_episodes(root, sl.LogColumns(action="*i*t")).action_names == ("action_lift",)
    for options, message in [
        ({"episodes": [12]}, "has no episode '12'"),
        ({"task": "the"}, "no single task that matches 'the'"),
        ({"mask": "valid"}, "has no mask 'valid': use one of train"),
        ({"episodes": [0], "task": 1}, "no episode is left"),
    ]:
        with pytest.raises(sl.InputError, match=message):
            sl.read_episodes(root, **options)


def test_tasks_are_pooled_only_when_asked(tmp_path):
    root, cells = write.lerobot(tmp_path, PAIRS, tasks=TASKS), {"clusters": 3, "action_clusters": 2}
    assert sl.read_episodes(root).tasks == tuple(TASKS)
    for pooling in sl.read_episodes(root).of_one_task, lambda: sl.model_from_log(root, **cells):
        with pytest.raises(sl.InputError, match=r"has 2 tasks .*--task all"):
            pooling()
    model = sl.model_from_log(sl.read_episodes(root, task="all"), **cells)
    assert len(model.demos.state) == len(STATES)


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda root: last_file(root).unlink(), r"episodes? that its files lack \(.*11\)"),
        (lambda root: last_file(root).write_text(POINTER), "is a Git LFS pointer"),
        (lambda root: last_file(root).write_bytes(b"PAR1 cut"), "damaged or partly downloaded"),
    ],
)
def test_a_partial_download_gives_only_what_is_asked_of_it(tmp_path, version, damage, message):
    damage(root := write.lerobot(tmp_path, PAIRS, version))
    with pytest.raises(sl.InputError, match=message):
        sl.read_episodes(root)
    assert len(sl.read_episodes(root, episodes="0-5")) == 6


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda root: edit_info(root, codebase_version="v4.0"), "unknown codebase_version 'v4.0'"),
        (lambda root: edit_info(root, total_episodes=13), r"its files lack \(12\)"),
        (lambda root: edit_info(root, data_path="../*.parquet"), "keep it inside the folder"),
        (lambda root: edit_info(root, features=[1]), "cannot read .*info.json"),
        (lambda root: (root / "meta/info.json").write_text("{"), "cannot read .*info.json"),
        (lambda root: (root / "meta/info.json").unlink(), "if the download is partial"),
        (lambda root: (root / "meta/tasks.parquet").write_text(POINTER), "Git LFS pointer"),
    ],
)
def test_damaged_metadata(tmp_path, damage, message):
    damage(root := write.lerobot(tmp_path, PAIRS))
    with pytest.raises(sl.InputError, match=message):
        sl.read_episodes(root)


def test_a_bad_frame_is_located(tmp_path):
    pairs = [(x.copy(), u) for x, u in PAIRS]
    pairs[7][0][2, 1] = np.nan
    with pytest.raises(sl.InputError, match="episode 7, frame 2: state_lift is"):
        sl.read_episodes(write.lerobot(tmp_path, pairs, names=JOINTS))


def test_a_pattern_of_lerobot_files_uses_their_metadata(tmp_path):
    root = write.lerobot(tmp_path, PAIRS, "v2.1", names=JOINTS)
    episodes = sl.read_episodes(root / "data/*/episode_00001*")
    assert (episodes.ids, episodes.state_names[0]) == ((10, 11), "state_pan")


def test_robomimic(tmp_path):
    tiers = {"better": range(6), "worse": range(6, 12), "train": range(1, 12), "better_valid": [0]}
    path = write.robomimic(tmp_path / "lift.hdf5", PAIRS, tiers, failed=[10])
    before, episodes = path.read_bytes(), sl.read_episodes(path)
    assert episodes.ids == tuple(f"demo_{i}" for i in range(12)) and path.read_bytes() == before
    assert episodes.state_names == ("state_eef_pos_0", "state_eef_pos_1", "state_object_0")
    assert np.array_equal(episodes.states, STATES) and np.array_equal(episodes.actions, ACTIONS)
    assert np.array_equal(episodes.final_states, [x[-1] + 1 for x, _ in PAIRS])
    assert episodes.operators == ("better",) * 6 + ("worse",) * 6
    assert np.flatnonzero(episodes.failed).tolist() == [10] and "agentview" in episodes.notes[0]
    part = sl.read_episodes(path, sl.LogColumns("obs/object"), mask="worse", exclude="7-10")
    assert (part.ids, part.state_names) == (("demo_6", "demo_11"), ("state_object_0",))


@pytest.mark.parametrize(
    "masks, operators",
    [
        ({"okay": [0, 1], "okay_operator_1": [0], "okay_operator_2": [1]}, 2),
        ({"train": [0], "valid": [1], "20_percent": [0]}, 0),
        ({"kept": [0]}, 0),
        ({"left": [0, 1], "slow": [1, 2]}, 0),
    ],
)
def test_only_masks_that_divide_the_demos_are_operators(tmp_path, masks, operators):
    found = sl.read_episodes(write.robomimic(tmp_path / "a.h5", PAIRS, masks)).operators
    assert len(set(found or ()) - {None}) == operators


def test_dense_rewards_are_no_outcome(tmp_path):
    with h5py.File(path := write.robomimic(tmp_path / "a.hdf5", PAIRS), "a") as file:
        file["data"].attrs["env_args"] = json.dumps({"type": 2})
        for demo in file["data"].values():
            demo["rewards"][:] = 1
    with pytest.warns(UserWarning, match="rewards do not show which demos succeeded"):
        assert not sl.read_episodes(path).labelled.any()


def test_damaged_robomimic_files(tmp_path):
    path = write.robomimic(tmp_path / "a.hdf5", PAIRS, {"train": [0, 12]})
    whole = path.read_bytes()
    for content, message in [
        (whole, r"its files lack \(demo_12\)"),
        (whole[: len(whole) // 2], "partly downloaded"),
        (POINTER.encode(), "Git LFS pointer"),
    ]:
        path.write_bytes(content)
        with pytest.raises(sl.InputError, match=message):
            sl.read_episodes(path)


def minari(folder, storage):
    box, camera = spaces.Box(-9, 9, (3,)), spaces.Box(0, 255, (32, 32, 3), np.uint8)
    seen = spaces.Dict({"arm": box, "camera": camera, "grip": spaces.Tuple([spaces.Discrete(9)])})
    folder.mkdir(exist_ok=True)
    made = MinariStorage.new(folder / "data", seen, box, data_format=storage)
    made.update_episodes(
        EpisodeBuffer(
            observations={
                "arm": x,
                "camera": np.zeros((len(x), 32, 32, 3), np.uint8),
                "grip": (np.arange(len(x)),),
            },
            actions=u[:-1],
            rewards=[0.0] * len(u[1:]),
            terminations=np.arange(2, len(x) + 1) == len(x) * (number > 0),
            truncations=[False] * len(u[1:]),
            infos={"success": (np.arange(len(x)) == 2) & (number != 1)},
        )
        for number, (x, u) in enumerate(PAIRS[:3])
    )
    return folder


@pytest.mark.parametrize("storage", ["hdf5", "arrow", "parquet"])
def test_minari(tmp_path, storage):
    episodes = sl.read_episodes(minari(tmp_path, storage))
    assert episodes.state_names[2:] == ("state_arm_2", "state_grip_0")
    assert np.array_equal(episodes[2].states[:, :3], PAIRS[2][0][:-1])
    assert np.array_equal(episodes[2].actions, PAIRS[2][1][:-1])
    assert episodes.final_states[:, 3].tolist() == [3, 4, 5] and "camera" in episodes.notes[0]
    assert episodes.terminated.tolist() == [False, True, True]
    assert episodes.succeeded.tolist() == [True, False, True]
    metadata = json.loads((path := tmp_path / "data/metadata.json").read_text())
    path.write_text(json.dumps(metadata | {"total_episodes": 4}))
    with pytest.raises(sl.InputError, match=r"its files lack \(3\)"):
        sl.read_episodes(tmp_path)


def test_no_package_of_a_format_is_needed(tmp_path):
    sources = minari(tmp_path / "a", "hdf5"), minari(tmp_path / "b", "arrow")
    code = (
        "import sys; sys.modules.update(dict.fromkeys('minari gymnasium pyarrow pandas'.split()));"
        "import safelfd as sl; assert [len(sl.read_episodes(p)) for p in sys.argv[1:]] == [3, 3]"
    )
    subprocess.run([sys.executable, "-c", code, *sources], check=True)


def test_a_raw_table():
    rows = [
        ("b", 1, 0.5, None, "Ada", True, None),
        ("a", 0, 2.0, "down", "Lin", False, "failure"),
        ("b", 0, 0.0, "up", "Ada", False, None),
    ]
    header = "run", "step", "height", "action", "operator", "checked", "outcome"
    log, columns = pl.DataFrame(rows, header, orient="row"), sl.LogColumns("height", episode="run")
    with pytest.warns(UserWarning, match="not used: 'checked'"):
        episodes = sl.read_episodes(log, columns)
    assert (episodes.ids, episodes.operators) == (("a", "b"), ("Lin", "Ada"))
    assert episodes.action_names == ("action=down", "action=up")
    assert episodes.actions.tolist() == [[1, 0], [0, 1]] and episodes[1].final_state == [0.5]
    assert (episodes.failed.tolist(), episodes.succeeded.any()) == ([True, False], False)
    assert sl.read_episodes(log, columns, mask="checked").ids == ("b",)


def test_a_pattern_of_tables(tmp_path):
    for name, rows in ("run2", "1,0\n2,1"), ("run10", "5,1\n6,1\n7,0"):
        (tmp_path / f"{name}.csv").write_text(f"state,action\n{rows}\n")
    episodes = sl.read_episodes(tmp_path / "*.csv")
    assert (episodes.ids, episodes.states.ravel().tolist()) == (("run2", "run10"), [1, 2, 5, 6, 7])
    (tmp_path / "run3.csv").write_text("action,state\n1,2\n1,oops\n")
    with pytest.raises(sl.InputError, match=r"run3.csv, line 3: state is 'oops'"):
        sl.read_episodes(tmp_path / "*.csv")
    (tmp_path / "run3.csv").write_text("action,state,speed\n1,2,3\n")
    with pytest.raises(sl.InputError, match=r"run3.csv is not laid out like"):
        sl.read_episodes(tmp_path / "*.csv")
    with pytest.raises(sl.InputError, match="no file matches"):
        sl.read_episodes(tmp_path / "*.tsv")


@pytest.mark.parametrize("second, ids", [(1, (0, 1)), (0, ("monday/0", "tuesday/0"))])
def test_files_that_reuse_an_id_keep_their_episodes_apart(tmp_path, second, ids):
    for name, episode in ("monday", 0), ("tuesday", second):
        (tmp_path / f"{name}.csv").write_text(f"episode,state,action\n{episode},0,1\n")
    assert sl.read_episodes(sorted(tmp_path.iterdir())).ids == ids


def test_named_features_are_states_with_no_actions():
    log = {"episode": [0, 0, 1], "fuel": [1, 2, 4], "remark": ["a", "b", "c"], "outcome": [1, 1, 0]}
    with pytest.warns(UserWarning, match="read as states alone"):
        episodes = sl.read_episodes(log)
    assert (episodes.state_names, episodes.actions.shape) == (("fuel",), (3, 0))
    assert episodes.failed.tolist() == [False, True]
