"""Learn from good and failed runs, then certify: python examples/failures/run.py"""

from pathlib import Path

import safelfd as sl

here = Path(__file__).parent
mdp = sl.read_problem(here / "problem.toml")
demos = sl.read_demos(here / "demos.csv", mdp)
posterior = sl.sample_rewards(mdp, demos, rng=0)
print(demos)

for learn in sl.max_entropy, sl.learn_from_failure:
    policy = learn(mdp, demos).policy
    steps = dict(zip(mdp.feature_names, sl.feature_counts(policy), strict=True))
    print(f"\n{learn.__name__}: {steps['spill']:.2f} discounted steps in the spill")
    print(sl.bound(policy, posterior))
