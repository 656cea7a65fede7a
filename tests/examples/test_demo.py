import re

from typer.testing import CliRunner

from stream_cluster.cli import app


def test_the_demo_shows_clusters_coming_and_going_and_ends_with_a_report(tmp_path):
    page = tmp_path / "demo.html"
    result = CliRunner().invoke(app, ["demo", "--report", str(page)], catch_exceptions=False)
    assert result.exit_code == 0
    assert len(set(re.findall(r"(?:born|split) +cluster \d+ \((\w+)\)", result.stdout))) >= 9
    assert {"zero", "one"} <= set(re.findall(r"expired +cluster \d+ \((\w+)\)", result.stdout))
    assert re.search(r"emerging +alert: cluster \d+ \(\w+\) is new", result.stdout)
    assert float(re.search(r"true digits: (\S+)", result.stdout)[1]) > 0.6
    assert '"keywords":["seven"' in page.read_text()
