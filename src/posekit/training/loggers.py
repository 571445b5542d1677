"""Where a run's figures go: always metrics.csv, and wandb unless it is switched off."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from posekit.training.plan import Plan, plain


class Journal:
    """metrics.csv has a row for each step, name and value, so that resuming only ever appends."""

    def __init__(self, folder: Path, plan: Plan, run_id: str) -> None:
        self.file = folder / "metrics.csv"
        self.wandb: Any = None
        options = plan.config.logger
        if options.wandb:
            import wandb

            self.wandb = wandb.init(
                project=options.project,
                entity=options.entity,
                name=f"{plan.variant}-seed{plan.config.seed}",
                group=plan.variant,
                id=run_id,
                resume="allow" if options.online else None,
                mode="online" if options.online else "offline",
                dir=folder,
                config=flattened(plain(plan.config)),
                settings=wandb.Settings(silent=not options.online, console="off"),
            )
            # wandb drops a row with a lower step of its own, and a resumed run repeats some.
            self.wandb.define_metric("*", step_metric="step")

    def rewind(self, step: int) -> None:
        """Forget what was logged after the save from which the run goes on."""
        lines = self.file.read_text("utf-8").splitlines(keepends=True)[1:] if self.file.exists() else []
        kept = [line for line in lines if line.endswith("\n") and int(line.partition(",")[0]) <= step]
        self.file.write_text("step,name,value\n" + "".join(kept), "utf-8")

    def log(self, step: int, values: Mapping[str, float]) -> None:
        with self.file.open("a", newline="", encoding="utf-8") as stream:
            csv.writer(stream, lineterminator="\n").writerows((step, name, value) for name, value in values.items())
        if self.wandb:
            self.wandb.log({"step": step, **values})

    def show(self, step: int, picture: Path) -> None:
        if self.wandb:
            import wandb

            self.wandb.log({"step": step, "val/overlays": wandb.Image(str(picture))})

    def close(self, failed: bool) -> None:
        if self.wandb:
            self.wandb.finish(exit_code=int(failed))


def flattened(nested: Mapping[str, Any], prefix: str = "", joint: str = ".") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        key = f"{prefix}{name}"
        flat |= flattened(value, key + joint, joint) if isinstance(value, Mapping) else {key: value}
    return flat
