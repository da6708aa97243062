"""The pages as Chromium lays them out, at the width of a desktop and of a phone."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from safelfd.bounds.certificate import certify
from safelfd.model.policy import Policy
from safelfd.report.write import write_report

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
] + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
PLOTS, WIDTHS = {"grid": 3, "large": 4, "wide": 2}, (1280, 360)
MEASURE = """
<script>onload = () => {
  const found = {};
  for (const frame of document.querySelectorAll("iframe")) {
    const page = frame.contentDocument, all = (query) => [...page.querySelectorAll(query)];
    all("details").forEach((fold) => (fold.open = true));
    found[frame.name] = {
      overflow: all("html, .scroll").map((box) => box.scrollWidth - box.clientWidth),
      scales: all("img").map((plot) => plot.naturalWidth && plot.width / plot.naturalWidth),
      verdict: page.querySelector(".verdict").getBoundingClientRect().bottom,
      markup: all("b, i").length,
    };
  }
  document.body.textContent = JSON.stringify(found);
};</script>
"""


@pytest.fixture(scope="module")
def measured(grid, large, wide, tmp_path_factory):
    """Every page in a frame, since the browser's own window cannot be as narrow as a phone."""
    folder, frames = tmp_path_factory.mktemp("browser"), ""
    for name, posterior in {"grid": grid.posterior, "large": large, "wide": wide}.items():
        policy, path = Policy.uniform(posterior.mdp), folder / f"{name}.html"
        write_report(certify(policy, posterior, 0.1), path, posterior, policy, inputs=[__file__])
        page = html.escape(path.read_text(encoding="utf-8"))
        for width in WIDTHS:
            frames += f'<iframe name="{name} {width}" width={width} srcdoc="{page}"></iframe>'
    (folder / "all.html").write_text(f"<meta charset=utf-8>{frames}{MEASURE}", encoding="utf-8")
    arguments = (
        f"--user-data-dir={folder / 'profile'}",
        "--dump-dom",
        (folder / "all.html").as_uri(),
    )
    run = subprocess.run(
        [CHROMIUM, *FLAGS, *arguments], capture_output=True, text=True, check=True, timeout=300
    )
    return json.loads(re.search("<body>(.*)</body>", run.stdout)[1])


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("name", PLOTS)
def test_the_page_fits_and_its_plots_are_legible(measured, name, width):
    found = measured[f"{name} {width}"]
    assert not any(found["overflow"])
    assert len(found["scales"]) == PLOTS[name]
    assert all(0.65 < scale < 1.3 for scale in found["scales"])  # Text of 9 to 17 pixels.
    assert found["verdict"] < 300
    assert not found["markup"]
