"""Small data sets in LeRobot's and robomimic's layouts, from lists of (states, actions)."""

import json

import h5py
import numpy as np
import polars as pl


def lerobot(root, episodes, version="v3.0", tasks=None, names=None, extra=None):
    """`extra(number, frames)` gives further columns of an episode."""
    tasks = tasks or ["pick the cube"] * len(episodes)
    texts, frames = list(dict.fromkeys(tasks)), []
    for number, (states, actions) in enumerate(episodes):
        steps = np.arange(len(states))
        own = {
            "observation.state": np.float32(states),
            "action": np.float32(actions),
            "timestamp": np.float32(steps / 30),
            "frame_index": steps,
            "episode_index": np.full(len(steps), number),
            "index": steps + sum(frame.height for frame in frames),
            "task_index": np.full(len(steps), texts.index(tasks[number])),
        }
        frames.append(pl.DataFrame(own | (extra(number, len(steps)) if extra else {})))
    listed = pl.DataFrame(
        {
            "episode_index": range(len(frames)),
            "tasks": [[task] for task in tasks],
            "length": [frame.height for frame in frames],
        }
    )
    (root / "data/chunk-000").mkdir(parents=True)
    (root / "meta").mkdir()
    if version.startswith("v2"):
        pattern = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
        for number, frame in enumerate(frames):
            frame = frame.with_columns(pl.col("observation.state", "action").arr.to_list())
            frame.write_parquet(root / pattern.format(episode_chunk=0, episode_index=number))
        listed.write_ndjson(root / "meta/episodes.jsonl")
        named = pl.DataFrame({"task_index": range(len(texts)), "task": texts})
        named.write_ndjson(root / "meta/tasks.jsonl")
    else:
        pattern, half = (
            "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
            len(frames) // 2,
        )
        for number, part in enumerate([frames[:half], frames[half:]]):
            pl.concat(part).write_parquet(root / pattern.format(chunk_index=0, file_index=number))
        listed.write_parquet(root / "meta/episodes/chunk-000/file-000.parquet", mkdir=True)
        named = pl.DataFrame({"task_index": range(len(texts)), "__index_level_0__": texts})
        named.write_parquet(root / "meta/tasks.parquet")
    joints = {"dtype": "float32", "shape": [episodes[0][0].shape[1]], "names": names}
    camera = {"dtype": "video", "shape": [480, 640, 3]}
    info = {
        "codebase_version": version,
        "total_episodes": len(frames),
        "chunks_size": 1000,
        "splits": {"train": f"0:{len(frames) - 1}"},
        "data_path": pattern,
        "features": {
            "observation.state": joints,
            "action": joints,
            "observation.images.top": camera,
        },
    }
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


def robomimic(path, episodes, masks=None, failed=()):
    """Each state after the last is the last one plus 1."""
    with h5py.File(path, "w") as file:
        file.create_group("data").attrs["env_args"] = json.dumps({"env_name": "Lift", "type": 1})
        for number, (states, actions) in enumerate(episodes):
            demo, last = file.create_group(f"data/demo_{number}"), np.arange(len(states))[::-1] == 0
            demo["actions"], demo["states"], demo["dones"] = actions, states, last.astype(int)
            demo["rewards"] = last * float(number not in failed)
            for part, values in (
                ("obs", states),
                ("next_obs", np.vstack([states[1:], states[-1] + 1])),
            ):
                demo[f"{part}/eef_pos"], demo[f"{part}/object"] = values[:, :2], values[:, 2:]
                demo[f"{part}/agentview_image"] = np.zeros((len(states), 4, 4, 3), np.uint8)
        for name, numbers in (masks or {}).items():
            file[f"mask/{name}"] = np.array([f"demo_{number}" for number in numbers], dtype="S")
    return path
