import numpy as np
import pytest
from scipy import sparse

from safelfd.errors import InputError
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.model.rows import TransitionRows
from safelfd.planning.evaluation import evaluate

RNG = np.random.default_rng(0)
P, PHI, START = RNG.dirichlet(np.ones(3), (3, 3)), RNG.normal(size=(3, 2)), [1, 0, 0]


def test_every_array_layout_gives_the_same_problem():
    by_action = P.transpose(1, 0, 2)
    problems = [
        MDP(P, PHI, START, 0.9, layout="SAS"),
        MDP(by_action, PHI, START, 0.9, layout="ASS"),
        MDP(sparse.csr_array(P.reshape(9, 3)), PHI, START, 0.9),
        MDP(list(map(sparse.csr_array, by_action)), np.stack([PHI] * 3, axis=1), START, 0.9),
    ]
    assert len({mdp.fingerprint for mdp in problems}) == 1
    assert problems[0].transitions.toarray() == pytest.approx(P.reshape(9, 3))


def test_weights_in_the_users_own_units():
    features = np.column_stack([1000 * PHI[:, 0], np.zeros(3), PHI[:, 1]])
    mdp = MDP(P, features, START, 0.9, layout="SAS", feature_names=["a", "zero", "b"])
    exact = np.linalg.solve(np.eye(3) - 0.9 * P.mean(axis=1), features @ [2, 5, -1])[0]
    for weights in [2, 5, -1], {"b": -1, "a": 2}:
        assert evaluate(Policy.uniform(mdp), mdp.scaled_weights(weights)) == pytest.approx(exact)
    assert mdp.dropped_features == ("zero",) and np.abs(mdp.features).max(axis=0).tolist() == [1, 1]


def test_repeated_counts_add_up_and_an_unseen_pair_stays_available():
    state, action, arrived = np.array([[0, 0, 0, 0], [0, 0, 0, 1], [0, 1, 1, 0]])
    rows = TransitionRows(state, action, arrived, np.array([1.0, 1, 2, 0]), state > 0, 2, 2, True)
    mdp = MDP(rows, np.eye(2), [1, 0], 0.9)
    assert mdp.transitions.toarray().tolist() == [[0.25, 0.75]] * 2
    assert mdp.outcomes.count.tolist() == [1, 3, 0, 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"layout": None}, "could be .S, A, S. or .A, S, S."),
        ({"transitions": P[:, :, :2]}, "have shape"),
        ({"transitions": P * np.nan}, "finite"),
        ({"transitions": -P}, "0 or more"),
        ({"features": PHI[:2]}, "features have shape"),
        ({"features": 0 * PHI}, "every feature is 0"),
        ({"start": [1, 1, 0]}, "sum to 2"),
        ({"discount": 0}, "discount is 0"),
        ({"horizon": 2.5}, "horizon is 2.5"),
        ({"horizon": 10**9}, "past the limit"),
        ({"states": [1, "1", 2]}, "two states are named"),
        ({"terminal": [0]}, "every start state is terminal"),
    ],
)
def test_refusals(change, message):
    given = {"transitions": P, "features": PHI, "start": START, "discount": 0.9, "layout": "SAS"}
    with pytest.raises(InputError, match=message):
        MDP(**given | change)


def test_a_problem_cannot_be_changed_under_its_solver():
    mdp = MDP(P, PHI, START, 0.9, layout="SAS")
    for name, value in (("discount", 0.99), ("horizon", 5), ("start", np.ones(3) / 3)):
        with pytest.raises(AttributeError, match=f"{name} cannot be changed"):
            setattr(mdp, name, value)
    with pytest.raises(ValueError, match="read-only"):
        mdp.start[:] = 1 / 3
    assert (mdp.discount, mdp.horizon, mdp.start.tolist()) == (0.9, None, START)
