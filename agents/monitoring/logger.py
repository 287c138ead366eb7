"""Logs a bonus to TensorBoard. docs/tensorboard.md explains every tag."""

import dataclasses
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.logger import TensorBoardOutputFormat
from stable_baselines3.common.utils import get_latest_run_id

from ...curiosity import Curiosity, Transitions
from ...curiosity.common.arrays import Array
from .maps import MapRecorder, world_model

PICTURE_EVERY = 32_768
# One tag a chart: TensorBoard colours lines by run, so two tags of one run would look alike.
DASHBOARD = {
    "What does the model see?": {
        "Epistemic uncertainty": "curiosity/epistemic",
        "Aleatoric uncertainty": "curiosity/aleatoric",
        "Share of features masked": "curiosity/masked_share",
    },
    "What does the agent do?": {
        "Task return": "rollout/ep_rew_mean",
        "Coverage": "rollout/coverage",
        "Share of steps at the TV": "rollout/at_tv",
    },
    "What is it paid?": {
        "Size of the task reward": "reward/task_size",
        "Size of the bonus": "reward/intrinsic_size",
        "Weight of the bonus": "reward/weight",
    },
    "Is the model learning?": {
        "Losses": "model/.*",
        "Langevin negatives": "langevin/.*",
        "Share of time in the bonus": "time/bonus_share",
    },
}


class CuriosityLogger(MapRecorder):
    """An SB3 callback that logs EU, AU, the mask, both rewards and maps, for any algorithm and policy.

    Scalars also reach the model's other outputs, such as the console, with SB3's next dump.

    Args:
        every: The env steps between scalars and histograms. The last steps of `learn` are logged too.
        pictures: Whether to log pictures, every 32,768 steps and at the end.
        axes: The two features to map, by index or name. By default the floor plan, or the first two.
        log_dir: Where to write if the model has no `tensorboard_log`; None for nowhere.
        settings: What to show as the run's settings; by default those of the wrapper.
    """

    curiosity: Curiosity

    def __init__(
        self,
        every: int = 4096,
        pictures: bool = True,
        axes: Sequence[int | str] | None = None,
        log_dir: str | os.PathLike | None = "runs",
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        if every < 1:
            raise ValueError(f"every must be at least 1, got {every}")
        super().__init__(axes)
        self.every, self.pictures, self.log_dir, self.settings = every, pictures, log_dir, settings
        self._figures: list[dict[str, Array]] = []
        self._own_output: TensorBoardOutputFormat | None = None

    def _on_training_start(self) -> None:
        super()._on_training_start()
        if self.curiosity is None:
            raise ValueError("CuriosityLogger found no bonus: wrap the model's env in VecCuriosity")
        self._writer = self._find_writer()
        self._logged_at = self._drawn_at = self.num_timesteps
        self._clocks = time.perf_counter(), self.curiosity.seconds
        if self._writer is not None:
            layout = {
                group: {title: ["Multiline", [f"^{tag}$"]] for title, tag in charts.items()}
                for group, charts in DASHBOARD.items()
            }
            self._writer.add_custom_scalars(layout)
            self._writer.add_text("settings", self._settings_table(), self.num_timesteps)

    def _find_writer(self) -> Any:
        outputs = self.logger.output_formats
        for output in outputs:
            if isinstance(output, TensorBoardOutputFormat):
                return output.writer
        if self.log_dir is None:
            return None
        if self._own_output is None or not self.num_timesteps:
            name = type(self.model).__name__
            number = get_latest_run_id(os.fspath(self.log_dir), name) + 1
            self._own_output = TensorBoardOutputFormat(os.path.join(self.log_dir, f"{name}_{number}"))
        outputs.append(self._own_output)
        return self._own_output.writer

    def _settings_table(self) -> str:
        chosen = self.curiosity.settings
        wrapper = {field.name: getattr(chosen, field.name) for field in dataclasses.fields(chosen)}
        shown = self.settings or {"algorithm": type(self.model).__name__, **wrapper}
        # An indented block, so that Markdown leaves the user's values as they are.
        return "\n".join(f"    {name} = {value!r}" for name, value in shown.items())

    def _listen(self, batch: Transitions, figures: dict[str, Array]) -> None:
        self._batch = batch
        self._figures.append(figures)

    def _on_step(self) -> bool:
        if self.pictures:
            super()._on_step()
        if self.num_timesteps // self.every > self._logged_at // self.every:
            self._log()
        if self.num_timesteps // PICTURE_EVERY > self._drawn_at // PICTURE_EVERY:
            self._draw()
        return True

    def _on_training_end(self) -> None:
        super()._on_training_end()
        self._log()
        if self.num_timesteps > self._drawn_at:
            self._draw()
        if self._writer is not None:
            self._writer.flush()

    def _log(self) -> None:
        if not self._figures:
            return
        figures = {name: np.concatenate([step[name] for step in self._figures]) for name in self._figures[0]}
        self._figures.clear()
        self._logged_at = step = self.num_timesteps
        scalars = self._scalars(figures)
        for tag, value in scalars.items():
            # The console cuts keys short, and fails if two are then equal.
            self.logger.record(
                tag, value, ("tensorboard", "stdout", "log") if len(tag) > 32 else "tensorboard"
            )
        if self._writer is None:
            return
        for tag, value in scalars.items():
            self._writer.add_scalar(tag, value, step)
        for name in sorted(figures.keys() & {"epistemic", "aleatoric", "intrinsic_reward"}):
            if len(finite := figures[name][np.isfinite(figures[name])].astype(float)):
                self._writer.add_histogram(
                    f"histograms/{name}", finite, step, np.histogram_bin_edges(finite, 30)
                )

    def _scalars(self, figures: dict[str, Array]) -> dict[str, float]:
        curiosity, rewards = self.curiosity, {"task_reward", "intrinsic_reward"}
        task, intrinsic = figures["task_reward"], figures["intrinsic_reward"]
        before, self._clocks = self._clocks, (time.perf_counter(), curiosity.seconds)
        elapsed, in_bonus = np.subtract(self._clocks, before)
        scalars = {f"curiosity/{name}": figures[name].mean() for name in figures.keys() - rewards} | {
            "reward/task_mean": task.mean(),
            "reward/task_size": np.abs(task).mean(),
            "reward/intrinsic_mean": intrinsic.mean(),
            "reward/intrinsic_max": intrinsic.max(),
            "reward/intrinsic_size": np.abs(intrinsic).mean(),
            "reward/weight": curiosity.weight,
            "time/bonus_share": in_bonus / elapsed,
            "time/bonus_microseconds": 1e6 * in_bonus / len(task),
        }
        if task.any():
            scalars["reward/intrinsic_to_task"] = (
                scalars["reward/intrinsic_size"] / scalars["reward/task_size"]
            )
        if (world := world_model(curiosity)) is not None:
            scalars["curiosity/masked_share"] = world.masked.mean()
        for name, loss in curiosity.losses.items():
            group = "langevin" if "negative_" in name or "langevin_" in name else "model"
            scalars[f"{group}/{name.removeprefix('langevin_')}"] = loss
        return {tag: float(value) for tag, value in scalars.items()}

    def _draw(self) -> None:
        self._drawn_at = self.num_timesteps
        if not (self.pictures and self._writer and self.grid and (maps := self.maps())):
            return
        from .snapshots import feature_pictures, map_pictures  # needs Pillow, which scalars do not

        pictures = {f"maps/{name}": picture for name, picture in map_pictures(maps).items()}
        if (world := world_model(self.curiosity)) is not None:
            latest = self.locals["new_obs"]
            frame = {key: latest[key][0] for key in latest} if isinstance(latest, dict) else latest[0]
            features = self.curiosity.problem.observations
            drawn = feature_pictures(features, self.grid.noise_per_feature(world), world.masked, frame)
            pictures |= {f"features/{name}": picture for name, picture in drawn.items()}
        for tag, picture in pictures.items():
            self._writer.add_image(tag, picture, self.num_timesteps, dataformats="HWC")
