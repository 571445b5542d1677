"""A LightningModule's validation, test and predict steps, which run the Estimator that users get."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from pytorch_lightning import LightningModule

from posekit.core.errors import PosekitError
from posekit.core.poses import Poses
from posekit.core.spec import ModelSpec
from posekit.evaluation.protocols import Evaluation, evaluation_for
from posekit.inference.estimator import Estimator
from posekit.inference.loading import estimator_of
from posekit.inference.runtimes.torch_runtime import TorchRuntime
from posekit.lightning.data import PoseDataModule
from posekit.lightning.loaders import PhotoBatch
from posekit.lightning.validation import Results, calibrated_threshold, gathered
from posekit.media.photos import Photo
from posekit.methods.network import PoseNetwork
from posekit.metrics.score import Score


class PosesBatch(list[Poses]):
    """The poses of each photo of a batch, as `trainer.predict` returns them."""

    def to(self, *args: Any, **kwargs: Any) -> PosesBatch:
        """Keep Lightning from looking for tensors inside, which fails on frozen dataclasses."""
        return self


class ScoringModule(LightningModule):
    """The base of `PoseModule`, with its validation, test and predict steps.

    After each validation or test, `score` holds the result, and `results` the poses of each photo.
    """

    spec: ModelSpec
    val_decoding: dict[str, Any]
    calibrates_threshold: bool

    def __init__(self) -> None:
        super().__init__()
        self.score: Score | None = None
        self.results: Results = {}
        self.evaluation: Evaluation | None = None
        self._calibrated_step: int | None = None

    @property
    def inference_network(self) -> PoseNetwork:
        """The network that validation, prediction and export use."""
        raise NotImplementedError

    @property
    def data_module(self) -> PoseDataModule:
        data = getattr(self.trainer, "datamodule", None)
        if not isinstance(data, PoseDataModule):
            raise PosekitError(
                "Give the Trainer one of posekit's data modules, as in trainer.fit(model, data)."
            )
        return data

    def estimator(self) -> Estimator:
        """Make an Estimator, like that of `posekit.load`, with a copy of the current weights."""
        return estimator_of(self.spec, TorchRuntime(self.inference_network, self.device))

    def synchronise_buffers(self) -> None:
        """Give all ranks the batch norm statistics of rank 0, which are the ones that are saved."""
        if self.trainer.world_size > 1:
            for buffer in self.buffers():
                shared = buffer.contiguous()
                torch.distributed.broadcast(shared, 0)
                if shared is not buffer:
                    buffer.copy_(shared)

    def calibrate_threshold(self) -> None:
        """Fit an "auto" threshold to the present weights, on training photos."""
        if self.calibrates_threshold and self._calibrated_step != self.global_step:
            self._calibrated_step = self.global_step
            self.synchronise_buffers()
            self.spec = replace(
                self.spec, threshold=calibrated_threshold(self.estimator(), self.data_module.data)
            )

    def on_validation_start(self) -> None:
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            self.synchronise_buffers()
            self.calibrate_threshold()
        self._start_scoring("validate")

    def on_test_start(self) -> None:
        self._start_scoring("test")

    def on_predict_start(self) -> None:
        self._predictor = self.estimator()
        if isinstance(getattr(self.trainer, "datamodule", None), PoseDataModule):
            self._start_scoring("predict")

    def validation_step(self, batch: PhotoBatch, batch_idx: int) -> None:
        assert self.evaluation is not None
        self.results.update(
            zip(batch.cases, self.evaluation.estimate(batch.cases, batch.images), strict=True)
        )

    def test_step(self, batch: PhotoBatch, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def predict_step(self, batch: PhotoBatch | Sequence[Photo], batch_idx: int) -> PosesBatch:
        """Find each photo's poses. A batch of your own is a list of paths, PIL images or RGB arrays."""
        if not isinstance(batch, PhotoBatch):
            photos = [photo.numpy() if isinstance(photo, torch.Tensor) else photo for photo in batch]
            return PosesBatch(self._predictor(photos))
        assert self.evaluation is not None
        found = self.evaluation.estimate(batch.cases, batch.images)
        return PosesBatch(poses[poses.score >= self.spec.threshold] for poses in found)

    def on_validation_epoch_end(self) -> None:
        self._log_score("val")

    def on_test_epoch_end(self) -> None:
        self._log_score("test")

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        """Leave photos on the CPU, where the Estimator prepares them."""
        if not self.trainer.training:
            return batch
        return super().transfer_batch_to_device(batch, device, dataloader_idx)

    def _start_scoring(self, stage: str) -> None:
        data = self.data_module
        spec = replace(self.spec, decoding=self.spec.decoding | self.val_decoding)
        estimator = estimator_of(spec, TorchRuntime(self.inference_network, self.device))
        self.evaluation = evaluation_for(data.data.scored, data.split_for(stage), estimator, data.metric)
        self.score = None
        self.results = {}

    def _log_score(self, prefix: str) -> None:
        assert self.evaluation is not None
        self.results = gathered(self.results, self.trainer.world_size)
        # With limit_val_batches, the photos that were seen may have nobody to score.
        saw_somebody = self.evaluation.cases.posed_counts[list(self.results)].any()
        if self.trainer.sanity_checking or not saw_somebody:
            return
        self.score = self.evaluation.score(self.results)
        values = score_values(self.score, prefix)
        main_name = f"{prefix}/score"
        # Every rank has the same values. Their maximum is exact, whereas their mean could be rounded.
        self.log(main_name, values.pop(main_name), prog_bar=True, sync_dist=True, reduce_fx="max")
        self.log_dict(values, sync_dist=True, reduce_fx="max")


def score_values(score: Score, prefix: str) -> dict[str, float]:
    """Return a score's figures under the names that are logged, such as "val/score" and "val/AP50"."""
    per_joint = {f"per_joint/{name}": value for name, value in score.details.get("per_joint", {}).items()}
    figures = {"score": score.value} | score.columns | per_joint
    return {f"{prefix}/{name}": value for name, value in figures.items()}
