"""`safelfd certify`."""

from safelfd.cli import options as o
from safelfd.cli.console import progress_bar
from safelfd.cli.inference import Caution, Sampling
from safelfd.cli.output import Output


def command(
    problem: o.Problem,
    demos: o.Demonstrations,
    policy: o.PolicyFile = None,
    tolerance: o.Tolerance = None,
    *,
    caution: Caution,
    normalised: o.Normalised = False,
    sampling: Sampling,
    save: o.Save = None,
    output: Output,
) -> None:
    """Bound how much worse than the demonstrator's ideal a policy can be."""
    from safelfd.bounds.bound import check_tolerance
    from safelfd.bounds.certificate import certify
    from safelfd.io.policies import read_policy
    from safelfd.io.posteriors import write_posterior
    from safelfd.io.problems import read_problem
    from safelfd.report.results.certificate import Given, certificate_findings

    measure = caution.measure()
    check_tolerance(tolerance)
    output.check(save=save)
    with progress_bar():
        mdp = read_problem(problem)
        given = read_policy(policy, mdp) if policy else None
        posterior, episodes = sampling.read(mdp, demos)
        found = certify(
            given or posterior.policy,
            posterior,
            tolerance,
            measure,
            caution.confidence,
            normalised=normalised,
            episodes=episodes,
        )
        if save:
            write_posterior(posterior, save)
    output.deliver(certificate_findings(found, Given(posterior, given)))
