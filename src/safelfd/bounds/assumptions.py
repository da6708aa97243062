"""What a bound takes for granted, in plain words."""

import re

from safelfd.model.mdp import MDP
from safelfd.posterior.posterior import Posterior


def assumptions(posterior: Posterior) -> list[str]:
    """What every bound from this posterior takes for granted."""
    mdp = posterior.mdp
    lines = [
        f"The reward is a weighted sum of the {mdp.n_features} features.",
        *posterior.rewards.assumptions,
        f"Before the demonstrations, {posterior.prior}.",
        *(
            log_assumptions(mdp)
            if mdp.estimated
            else ["The transitions and starts are right as given."]
        ),
    ]
    if posterior.failures.runs and posterior.failures.used:
        lines.append(
            "The failed runs share one cause: they sought the opposite of the reward, or they say "
            "nothing about it."
        )
    if mdp.loops:
        lines.append(
            "With discount 1, random actions can wander almost for ever. So a normalised loss of 1 "
            "is at most the ideal's own cost: 0.1 is a route that costs a tenth more."
        )
    if not mdp.goals and posterior.tabular.catastrophe:
        lines.append(
            "Random actions meet a catastrophe here, beside which any other fault would look "
            "small. So a normalised loss of 1 is twice the loss of random actions that avoid it."
        )
    if mdp.horizon and posterior.demos and posterior.demos.step.min() == 1:
        lines.append(
            "Steps count from 0, so no demonstration shows the first decision. If yours count "
            "from 1, subtract 1: the best action depends on how many steps are left."
        )
    if mdp.dropped_features:
        lines.append(
            f"Features that are 0 everywhere are left out: {', '.join(mdp.dropped_features)}."
        )
    return lines


def log_assumptions(mdp: MDP) -> list[str]:
    """What a bound on an estimated problem allows for, and what it does not."""
    parts = ["transitions", *["starts"] * bool(mdp.start_count)]
    parts += ["averaged features"] * (mdp.feature_error is not None)
    lines = [
        f"The {', '.join(parts[:-1])}{' and ' * (len(parts) > 1)}{parts[-1]} are estimated from "
        "counts, and their uncertainty is part of the bound."
        + " The starts are right as given."
        * (not mdp.start_count),
        "An action that the demonstrator plainly avoided is seldom better than their usual one.",
    ]
    if mdp.sharing:
        lines.append("The actions that increment or reset do so by one law in all states.")
    if mdp.cells:
        lines.append(
            "The states or actions are cells of raw measurements. A verdict is tested in a "
            "simulation of those, which is no trial in the real system; a bound alone is not."
        )
    elif any(re.search(r"#\d+$", str(label)) for label in (mdp.states[0], mdp.actions[0])):
        lines.append(
            "If these states or actions are cells of raw measurements, nothing tested that the "
            "cells suffice: write the problem again with `safelfd model`."
        )
    if unseen := int((mdp.seen == 0).sum()):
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
