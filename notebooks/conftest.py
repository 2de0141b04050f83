"""Makes `pytest --nbval notebooks` compare only what should not vary."""

from pathlib import Path


def pytest_configure(config):
    config.option.nbval_current_env = True
    config.option.nbval_sanitize_with = str(Path(__file__).with_name("nbval.cfg"))


def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("stderr",)  # The notice of a first compilation goes there.
