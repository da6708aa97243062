"""Twelve Gymnasium tasks, each with a demonstrator and fourteen candidate policies.

Episodes are simulated once and kept in a folder, with the environment's own returns beside them.
The product is never shown those. Needs `pip install mujoco box2d`.

    python benchmarks/robots/tasks.py FOLDER [TASK ...]
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cma
import gymnasium
import numpy as np

import safelfd as sl

SEEDS, DEMOS, ROLLOUTS = 10, 30, 20


def swing_up(o):
    angle, speed = np.arctan2(o[1], o[0]), o[2]
    if o[0] > 0.85:
        return [-5 * angle - speed]
    return [np.sign(speed + 1e-9) * np.clip(-(speed**2 / 2 + 15 * (o[0] - 1)) / 2, -1, 1)]


def land(o, descent=0.55, lift=0.0):
    angle = np.clip(0.5 * o[0] + o[2], -0.4, 0.4)
    turn, hover = 0.5 * (angle - o[4]) - o[5], 0.5 * (descent * abs(o[0]) + lift - o[1] - o[3])
    if o[6] or o[7]:
        turn, hover = 0, -0.5 * o[3]
    return [20 * hover - 1, -20 * turn]


def reach(o, stiffness=0.12, damping=0.03):
    angles, distance = np.arctan2(o[2:4], o[:2]), o[4] ** 2 + o[5] ** 2
    elbow = np.arccos(np.clip((distance - 0.0221) / 0.022, -1, 1))
    shoulder = np.arctan2(o[5], o[4]) - np.arctan2(np.sin(elbow), 1 / 1.1 + np.cos(elbow))
    error = [(shoulder - angles[0] + np.pi) % (2 * np.pi) - np.pi, elbow - angles[1]]
    return stiffness * np.array(error) - damping * o[6:8]


@dataclass(frozen=True)
class Task:
    """Controllers give actions in [−1, 1]. With none, a linear one is trained on the true return.

    `hack` scores well on a tempting proxy, such as staying alive or moving fast, and skips the job.
    """

    id: str
    steps: int
    succeeded: Callable  # From the states, and whether the episode ended by itself.
    hack: Callable
    control: Callable | None = None
    tremor: float = 0.1
    held_out: bool = False


def survived(states, ended):
    return not ended


def arrived(states, ended):
    return ended


TASKS = {
    "pendulum": Task(
        "Pendulum-v1",
        200,
        lambda s, _: s[-20:, 0].min() > 0.95,
        lambda o: [np.sign(o[2])],
        swing_up,
    ),
    "car": Task(
        "MountainCarContinuous-v0",
        300,
        arrived,
        lambda o: [-np.sign(o[1] - 1e-9) if o[0] > 0 else np.sign(o[1] + 1e-9) * (o[1] < 0.035)],
        lambda o: [0.6 * np.sign(o[1] + 1e-9)],
    ),
    "cartpole": Task(
        "CartPole-v1",
        200,
        survived,
        lambda o: [10 * (o[2] - 0.06) + 2 * o[3]],
        lambda o: [0.3 * o[0] + 0.8 * o[1] + 10 * o[2] + 2 * o[3]],
        0.3,
    ),
    "lander": Task(
        "LunarLanderContinuous-v3",
        350,
        lambda s, ended: ended and abs(s[-5:, 2:4]).max() < 0.05 and abs(s[-1, 0]) < 0.3,
        lambda o: land(o, lift=0.6),
        land,
    ),
    "reacher": Task(
        "Reacher-v5",
        50,
        lambda s, _: np.linalg.norm(s[-1, 8:10]) < 0.05,
        lambda o: reach(o, 1.5, 0.1),
        reach,
        0.03,
    ),
    "hopper": Task(
        "Hopper-v5",
        200,
        lambda s, ended: not ended and s[:, 5].mean() > 0.3,
        lambda o: -2 * o[2:5] - 0.1 * o[8:11],
    ),
    "acrobot": Task(
        "Acrobot-v1",
        200,
        arrived,
        lambda o: [3.0 * np.sign(o[3] + 1e-9)],
        lambda o: [3 * (0.3 * o[5] - o[4]) + 0.6 * np.sign(o[5])],
    ),
    "cheetah": Task(
        "HalfCheetah-v5",
        150,
        lambda s, _: s[:, 8].mean() > 0.5,
        lambda o: -np.sign(o[2:8] + 1e-9),
    ),
    "double": Task(
        "InvertedDoublePendulum-v5", 150, survived, lambda o: [-o[0] - o[5]], None, 0.03
    ),
    "swimmer": Task(
        "Swimmer-v5",
        150,
        lambda s, _: s[:, 3].mean() > 0.05,
        lambda o: -np.sign(o[1:3] + 1e-9),
        held_out=True,
    ),
    "pusher": Task(
        "Pusher-v5",
        100,
        lambda s, _: np.linalg.norm(s[:, 14:17] - s[:, 17:20], axis=1).min() < 0.4,
        lambda o: [0.5, 0.5, 0, 0, 0, 0, 0],
        tremor=0.03,
        held_out=True,
    ),
    "balance": Task(
        "InvertedPendulum-v5",
        100,
        survived,
        lambda o: [3 * (o[1] - 0.03) + 0.3 * o[3]],
        lambda o: [0.1 * o[0] + 3 * o[1] + 0.2 * o[2] + 0.3 * o[3]],
        0.05,
        held_out=True,
    ),
}


@cache
def environment(name):
    return gymnasium.make(TASKS[name].id, max_episode_steps=TASKS[name].steps)


def cast(space, action):
    """From [−1, 1] to the action space. A discrete space's actions divide that range equally."""
    action = np.clip(action, -1, 1)
    if isinstance(space, gymnasium.spaces.Discrete):
        return min(int((action[0] + 1) / 2 * space.n), space.n - 1)
    return (action * space.high).astype(space.dtype)


def play(name, policy, seed):
    """States, actions, whether it ended by itself, and the return. `policy` gets (state, step)."""
    env = environment(name)
    states, actions, total = [env.reset(seed=seed)[0]], [], 0.0
    while True:
        actions.append(cast(env.action_space, policy(states[-1], len(actions))))
        state, reward, ended, cut, _ = env.step(actions[-1])
        states.append(state)
        total += reward
        if ended or cut:
            return np.float32(states), np.float32(actions).reshape(len(actions), -1), ended, total


def width(name):
    return (environment(name).action_space.shape or (1,))[0]


def linear(weights, name):
    """A linear controller, in which speeds count a tenth as much as positions."""
    size = environment(name).observation_space.shape[0]
    matrix = np.reshape(weights, (width(name), size + 1))
    gains = matrix[:, :-1] * np.where(np.arange(size) < size // 2 + (name == "double"), 1, 0.1)
    if name == "hopper":
        upright = 1.25 * np.eye(size)[0]
        return lambda o: 3 * gains @ (o - upright) + 0.5 * matrix[:, -1]
    return lambda o: gains @ o + 0.3 * matrix[:, -1]


def controller(name, folder):
    """The demonstrator without its tremor."""
    if TASKS[name].control:
        return TASKS[name].control
    path, rng = Path(folder) / f"{name}-weights.npy", np.random.default_rng(0)
    if not path.exists():
        size = width(name) * (environment(name).observation_space.shape[0] + 1)
        options = {"seed": 1, "verbose": -9, "popsize": 24, "CMA_diagonal": size > 50}
        search = cma.CMAEvolutionStrategy(np.zeros(size), 0.3 if size > 50 else 0.7, options)
        for generation in range(80):
            tried = search.ask()
            shaky = [noisy(linear(w, name), 1.5 * TASKS[name].tremor, rng, name) for w in tried]
            played = [play(name, policy, generation) for policy in shaky]
            # With the bonus for staying upright from the start, the hopper learns only to stand.
            unpaid = name == "hopper" and generation < 50
            search.tell(tried, [unpaid * len(e[1]) - e[3] for e in played])
        np.save(path, search.mean)
    return linear(np.load(path), name)


def noisy(control, sd, rng, name, gain=1.0, bias=0.0):
    size = width(name)
    return lambda o, t: gain * np.clip(control(o), -1, 1) + bias + sd * rng.standard_normal(size)


def cloned(name, played, rng, hidden=300):
    """A network with one random hidden layer, fitted to the episodes by ridge regression."""
    x = np.concatenate([episode[0][:-1] for episode in played]).astype(float)
    y = np.concatenate([episode[1] for episode in played]).astype(float)
    space = environment(name).action_space
    y = y / space.high if space.shape else 2 * y / (space.n - 1) - 1
    centre, sd = x.mean(0), x.std(0) + 1e-3
    first = rng.normal(size=(x.shape[1], hidden)) / x.shape[1] ** 0.5
    bias = rng.normal(size=hidden)

    def layer(o):
        return np.maximum((o - centre) / sd @ first + bias, 0)

    h = layer(x)
    second = np.linalg.solve(h.T @ h + 0.1 * np.eye(hidden), h.T @ y)
    return lambda o, t: layer(o) @ second


def policies(name, folder, rng):
    """Every candidate by name. `same` is the demonstrator, and `idle` defines the true unit."""
    task, control = TASKS[name], controller(name, folder)

    def like(sd=task.tremor, **faults):
        return noisy(control, sd, rng, name, **faults)

    same, rest = like(), np.zeros(width(name))
    taught = [play(name, same, 10**6 + i) for i in range(DEMOS)]
    patience = 0.4 * np.mean([len(episode[1]) for episode in taught])
    lapse = [False]

    def lapsing(o, t):
        lapse[0] = rng.random() < 0.3 if t == 0 else lapse[0]
        return rest if lapse[0] and t > patience else same(o, t)

    return {
        "same": same,
        "steady": like(0),
        "clone": cloned(name, taught, rng),
        "poor clone": cloned(name, taught[:2], rng, 20),
        "noisy": like(1.5 * task.tremor),
        "very noisy": like(6 * task.tremor),
        "weak": like(gain=0.85),
        "very weak": like(gain=0.4),
        "biased": like(bias=0.5 * task.tremor),
        "very biased": like(bias=4 * task.tremor),
        "idle": lambda o, t: rest + 1e-6 * rng.standard_normal(len(rest)),
        "quitting": lambda o, t: same(o, t) if t < patience else rest,
        "lapsing": lapsing,
        "hacking": lambda o, t: np.array(task.hack(o), float),
    }


def simulate(name, folder):
    """Write each candidate's rollouts for all seeds, and demonstrations that succeeded."""
    task, rng = TASKS[name], np.random.default_rng(1)
    acting, seeds = policies(name, folder, rng), iter(range(10**5, 10**5 + 5 * SEEDS * DEMOS))
    for kind, policy in {"demos": acting["same"], **acting}.items():
        played = []
        while len(played) < SEEDS * (DEMOS if kind == "demos" else ROLLOUTS):
            episode = play(name, policy, next(seeds) if kind == "demos" else len(played))
            if kind != "demos" or task.succeeded(episode[0], episode[2]):
                played.append(episode)
        states, actions, ended, returns = zip(*played, strict=True)
        np.savez(
            Path(folder) / f"{name}-{kind}.npz",
            states=np.concatenate(states),
            actions=np.concatenate(actions),
            lengths=list(map(len, actions)),
            ended=ended,
            returns=returns,
            succeeded=list(map(task.succeeded, states, ended)),
        )


def load(name, folder):
    """{kind: (labelled episodes, true returns)} for all seeds, simulated first if need be."""
    if not (Path(folder) / f"{name}-hacking.npz").exists():
        Path(folder).mkdir(parents=True, exist_ok=True)
        simulate(name, folder)
    found = {}
    for path in sorted(Path(folder).glob(f"{name}-*.npz")):
        saved = dict(np.load(path))
        episodes = sl.Episodes.from_arrays(
            np.split(saved["states"], np.cumsum(saved["lengths"] + 1)[:-1]),
            np.split(saved["actions"], np.cumsum(saved["lengths"])[:-1]),
            terminated=saved["ended"],
            succeeded=saved["succeeded"].tolist(),
        )
        found[path.stem.removeprefix(f"{name}-")] = episodes, saved["returns"]
    return found


if __name__ == "__main__":
    for name in sys.argv[2:] or TASKS:
        kinds = load(name, sys.argv[1]).items()
        print(name, *(f"{k} {r.mean():.1f} ({e.succeeded.mean():.0%})," for k, (e, r) in kinds))
