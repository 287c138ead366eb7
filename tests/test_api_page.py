import importlib
import pkgutil
import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")

# What the docs of release 0.1.0 named. Users' programs rely on these, so none may leave these lists.
RELEASED_EXPORTS = {
    "agents": """
        CuriosityLogger CuriousHerReplayBuffer Maps Outcome RescoringDictReplayBuffer
        RescoringNStepReplayBuffer RescoringReplayBuffer RunFolder RunResult RunSettings load_run make_agent
        resume sweep train""",
    "credal": """
        Beta Bounds ConvergenceWarning CredalSet Envelope Gamma IDM Lower Natural Normal Poisson Product
        Result Settings Upper chain_curve expectation_bounds imagined_return_bounds logged_return_bounds
        lower_expectation lower_return return_bounds upper_expectation upper_return""",
    "curiosity": """
        BONUSES Bonus CDRM Curiosity CuriosityWrapper ESTIMATORS Episodic Estimate Estimator EstimatorBonus
        Masked NetworkBonus Problem Product Settings Sum Transitions VecCuriosity VectorCuriosity
        find_curiosity make_bonus""",
    "envs": "FloorPlan NoisyTV RoomEnv StuckDoorEnv TVS",
}
RELEASED_PATHS = {
    "agents.pictures": "draw_maps maps_figure",
    "curiosity.bonuses": """
        AMA CDRMBonus Disagreement E3B EstimatorBonus ICM InformationGain LPM NGU NovelD PseudoCounts RE3
        RIDE RND""",
    "curiosity.cdrm": "CDRMSettings Langevin",
    "curiosity.estimators": """
        BayesianNetwork Bins CDRM DPS DeepEnsemble EvidentialRegression GaussianProcess HyperDM MCDropout
        MixtureDensityNetwork NearestNeighbours""",
    "envs.datasets": "env_dynamics paper_room toy walked_room",
    "scripts.cli": "main",
    "scripts.report": "iqm markdown plot_curves summarize write_csv write_report",
}


def listed(package):
    section = PAGE.split(f"## `curiogym.{package}`")[1].split("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    return set(re.findall(r"`(\w+)(?:\(.*?\))?`", first_cells))


@pytest.mark.parametrize("package", RELEASED_EXPORTS)
def test_the_api_page_lists_exactly_the_public_names(package):
    assert listed(package) == set(importlib.import_module(f"curiogym.{package}").__all__)


@pytest.mark.parametrize("package", RELEASED_EXPORTS)
def test_no_released_name_has_left_the_page(package):
    assert set(RELEASED_EXPORTS[package].split()) - listed(package) == set()


@pytest.mark.parametrize(
    ("module", "names"), (RELEASED_EXPORTS | RELEASED_PATHS).items(), ids=lambda x: x[:20]
)
def test_every_released_name_can_be_imported(module, names):
    assert all(pkgutil.resolve_name(f"curiogym.{module}:{name}") for name in names.split())
