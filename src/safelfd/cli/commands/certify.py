"""`safelfd certify`."""

from safelfd.cli import options as o
from safelfd.cli.console import progress_bar
from safelfd.cli.inference import Judging, Sampling
from safelfd.cli.output import Output
from safelfd.cli.tasks import Tasks


def command(
    tasks: Tasks,
    policy: o.PolicyFile = None,
    tolerance: o.Tolerance = None,
    *,
    judging: Judging,
    sampling: Sampling,
    save: o.Save = None,
    output: Output,
) -> None:
    """Bound how much worse than the demonstrator's ideal a policy can be."""
    from safelfd.bounds.certificate import certify
    from safelfd.report.results.certificate import Given, certificate_findings

    output.check(save=save)
    with progress_bar():
        given, posterior = tasks.policy(policy), tasks.posterior(sampling)
        episodes, judged = tasks.episodes(sampling), given or posterior.policy
        found = certify(judged, posterior, tolerance, episodes=episodes, **judging.arguments())
        tasks.save(save)
    output.deliver(certificate_findings(found, Given(posterior, given)))
