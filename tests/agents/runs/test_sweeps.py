import pytest
from toy_tasks import quick

from curiogym.agents import RunFolder, resume, sweep, train
from curiogym.agents.runs import sweeps
from curiogym.agents.runs.provenance import named_files


@pytest.fixture(autouse=True)
def fixed_code(monkeypatch):
    monkeypatch.setattr(sweeps, "our_code", lambda: "first")


def cached(runs, folder, **options):
    return [outcome.cached for outcome in sweep(runs, folder, workers=0, **options)]


def test_only_changed_settings_or_code_run_again(tmp_path, monkeypatch):
    assert cached([quick(), quick(seed=1)], tmp_path) == [False, False]
    assert cached([quick(seed=1), quick(steps=64), quick()], tmp_path) == [True, False, True]
    monkeypatch.setattr(sweeps, "our_code", lambda: "second")
    assert cached([quick()], tmp_path, ignore_code_changes=True) == [True]
    assert cached([quick()], tmp_path) == [False]
    assert len(list(tmp_path.iterdir())) == 4


def test_a_run_that_was_trained_further_does_not_pass_for_the_original(tmp_path):
    (first,) = sweep([quick()], tmp_path, workers=0)
    resume(first.folder, steps=256)
    (again,) = sweep([quick()], tmp_path, workers=0)
    assert (again.result, again.cached) == (None, False)
    assert "move it" in again.failure.reason
    assert RunFolder(first.folder).result.final["steps"] == 256


def test_a_change_in_what_a_users_bonus_imports_counts(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_bonus.py").write_text("import numpy, my_helper\nfrom toy_tasks import Rare")
    (tmp_path / "my_helper.py").write_text("SCALE = 1")
    (tmp_path / "unrelated.py").write_text("")
    run, out = quick(bonus="my_bonus:Rare"), tmp_path / "out"
    assert set(named_files(run)) == {"my_bonus.py", "my_helper.py", "toy_tasks.py"}
    assert cached([run], out) + cached([run], out) == [False, True]
    (tmp_path / "my_helper.py").write_text("SCALE = 2")
    assert cached([run], out) == [False]


def test_an_error_or_a_dead_process_loses_only_its_own_run(tmp_path):
    good = quick(env="CartPole-v1")
    runs = [quick(env="Missing-v0"), quick(callbacks=["toy_tasks:Crash"]), good, quick(env="no_module:A-v0")]
    missing, crashed, done, unimportable = sweep(runs, tmp_path, workers=1)
    assert "Missing" in missing.failure.reason
    assert "Traceback" in missing.failure.details
    assert "exit code 9" in crashed.failure.reason
    assert "no_module" in unimportable.failure.reason
    assert done.result.final["task_return"] == train(good).final["task_return"]
    assert list(tmp_path.iterdir()) == [done.folder]
    assert RunFolder(done.folder).checkpoint.name == "128"


def test_a_worker_with_other_code_refuses():
    with pytest.raises(RuntimeError, match="other versions"):
        sweeps._job((quick(), "another"))


def test_names_stay_inside_the_folder():
    assert sweeps.run_name(quick(env="a:b/.. c", bonus="../m:B")) == "_c-.._m_B-seed0"
