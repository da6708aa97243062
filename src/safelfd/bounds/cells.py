"""What a bound on a problem that was estimated from a log rests on."""

from safelfd.model.arrays import Floats
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.planning.dirichlet import pair_counts


def objection(
    policy: Policy, weights: Floats | None = None, *, margin: float = 0.0, old: Policy | None = None
) -> str | None:
    """Why no verdict or improvement may be claimed for this policy on its problem's cells."""
    return None


def assumptions(mdp: MDP) -> list[str]:
    """What a bound on an estimated problem allows for, and what it does not."""
    lines = [
        "The transitions are estimated from counts, and their uncertainty is part of the bound. "
        "The starts are right as given."
    ]
    if unseen := int((pair_counts(mdp) == 0).sum()):
        lines.append(
            f"The counts never show {unseen:,} of the {mdp.n_pairs:,} available pairs. These may "
            "lead anywhere, which widens the bound even for a policy that avoids them."
        )
    if absent := int((~mdp.terminal).sum()) * mdp.n_actions - mdp.n_pairs:
        lines.append(
            f"{absent:,} pairs have no row in the counts, so no policy can take them, not even the "
            "best. If one is possible but was never seen, give it a row with count 0."
        )
    return lines
