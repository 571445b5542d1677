"""The paper's decoder: box NMS, then the parse of Eq. 14 along the limb tree."""

from functools import lru_cache

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from posekit.core.arrays import Array
from posekit.core.geometry import bounding_boxes, box_centres, box_sizes, boxes_from
from posekit.core.poses import Poses
from posekit.core.similarity import greedy_survivors
from posekit.methods.ppn.channels import SIZE_UNIT
from posekit.methods.ppn.decoder import Decoder
from posekit.methods.ppn.proposals import Proposals, at_proposals, cell_middles, to_pixels

# Lifts every allowed pair's log score above 0, the worth of leaving a row unmatched.
MATCH_BONUS = 1e4
TINY = 1e-30


@lru_cache(maxsize=64)
def _slot_pairs(slots: int) -> tuple[Array, ...]:
    return np.triu_indices(slots, 1)


class WindowDecoder(Decoder):
    def __call__(self, scores: Array, fields: Array, threshold: float) -> Poses:
        options, channels = self.options, self.channels.fields
        if options.single_person:
            best = scores.reshape(len(scores), -1)
            proposals = Proposals(best.max(1)[:, None], best.argmax(1)[:, None])
            return self._poses(proposals, np.zeros_like(proposals.cells), fields, threshold)
        if options.use_scale:
            proposals = self._suppress(self.propose(scores), fields)
        else:
            response = fields[channels["response"]]
            peaks = np.stack([cv2.dilate(part, np.ones((3, 3), np.uint8)) for part in response]) == response
            proposals = self.propose(response * peaks)
        if not proposals.scores[0, 0]:
            return Poses.empty(self.spec.skeleton)
        return self._poses(proposals, self._match(proposals, fields), fields, threshold)

    def _boxes(self, cells: Array, fields: Array) -> tuple[Array, Array]:
        """Centres and sizes, (2, T, M), in cells."""
        offsets, roots = (
            at_proposals(fields[self.channels.fields[name]], cells) for name in ("offset", "size")
        )
        sizes = roots * roots * (SIZE_UNIT / self.architecture.stride)
        return cell_middles(cells, fields.shape[2]) + offsets, sizes

    def _suppress(self, proposals: Proposals, fields: Array) -> Proposals:
        centres, sizes = self._boxes(proposals.cells, fields)
        real = proposals.scores > 0
        sizes *= real
        # IoU > t is overlap > t / (1 + t) x the sum of the areas, which spares the division.
        shares = sizes[:1] * sizes[1:] * (self.options.nms_iou / (1 + self.options.nms_iou))
        # With the targets last, each pair of slots is a flat row, on which NumPy is fastest.
        boxes = np.concatenate([centres - sizes / 2, centres + sizes / 2, shares]).transpose(0, 2, 1).copy()
        better, worse = _slot_pairs(real.shape[1])

        def paired(combine: np.ufunc, field: int) -> Array:
            # One field at a time, since larger temporaries cost fresh memory pages on every call.
            first = boxes[field].take(better, axis=0)
            return combine(first, boxes[field].take(worse, axis=0), out=first)

        across, down = (paired(np.minimum, 2 + axis) - paired(np.maximum, axis) for axis in (0, 1))
        clashes = (across * down > paired(np.add, 4)) & (across > 0)
        pairs, targets = np.divmod(np.flatnonzero(clashes), len(real))
        starts = targets * real.shape[1]
        kept = (
            greedy_survivors(real.size, starts + better[pairs], starts + worse[pairs]).reshape(real.shape)
            & real
        )
        slots = np.argsort(~kept, axis=1, kind="stable")[:, : max(1, kept.sum(1).max())]
        slots = slots + np.arange(0, real.size, real.shape[1])[:, None]
        return Proposals((proposals.scores * kept).take(slots), proposals.cells.take(slots))

    def _limb_scores(self, cells: Array, fields: Array) -> Array:
        """Eq. 6 for every limb, parent proposal and child proposal, (L, M, M); 0 outside the window."""
        parents, side = self.parts.parents, self.architecture.window
        rows, columns = np.divmod(cells, fields.shape[2])
        down = rows[1:, None] - (rows[parents] - side // 2)[..., None]
        across = columns[1:, None] - (columns[parents] - side // 2)[..., None]
        inside = np.maximum(down.view(np.uintp), across.view(np.uintp)) < side  # negatives wrap round
        channel = (np.arange(len(parents))[:, None, None] * side + down) * side + across
        index = channel * fields[0].size + cells[parents][..., None]
        return fields[self.channels.fields["limb"]].take(index, mode="clip") * inside

    def _match(self, proposals: Proposals, fields: Array) -> Array:
        """For each target and person instance, the proposal's slot, or -1: (T, N)."""
        limbs = self._limb_scores(proposals.cells, fields)
        gains = limbs * proposals.scores[1:, None] * (limbs > self.options.limb_threshold)
        steps = np.log(gains + TINY) + MATCH_BONUS * (gains > 0)
        detections = np.log(proposals.scores + TINY)
        people = np.count_nonzero(proposals.scores[0])
        chosen = np.zeros((len(detections), people), np.intp)
        # A path that has ended is worth -MATCH_BONUS, so no later step can lift it above 0.
        paths = np.full(chosen.shape, -MATCH_BONUS)
        chosen[0], paths[0] = np.arange(people), detections[0, :people]
        parents = self.parts.parents.tolist()
        for part in self.parts.order:
            parent = parents[part - 1]
            worth = steps[part - 1].take(chosen[parent], axis=0)
            worth += paths[parent, :, None]
            rows, slots = linear_sum_assignment(np.maximum(worth, 0.0, out=worth), True)
            path = worth[rows, slots] - MATCH_BONUS
            if not self.options.use_global:
                path = np.where(path > -MATCH_BONUS, detections[part, slots], path)
            chosen[part][rows], paths[part][rows] = slots, path
        chosen[paths <= -MATCH_BONUS] = -1
        return chosen

    def _poses(self, proposals: Proposals, chosen: Array, fields: Array, threshold: float) -> Poses:
        found = chosen >= 0
        slots = chosen + np.arange(0, proposals.cells.size, proposals.cells.shape[1])[:, None]
        centres, sizes = self._boxes(proposals.cells.take(slots), fields)
        points, scores = to_pixels(centres, self.architecture.stride), proposals.scores.take(slots) * found
        complete: list[bool] = list(np.logical_and.reduce(found, axis=1))
        for part in self.parts.order:
            if not complete[part]:  # a lost joint still needs a place, and its parent's is the best guess
                np.copyto(points[part], points[self.parts.parents[part - 1]], where=~found[part, :, None])
        if self.parts.on_head:
            xy = points[self.parts.to_joints].mean(1).transpose(1, 0, 2)
            confidence = scores[self.parts.to_joints].min(1).T.astype(np.float64)
            tight = bounding_boxes(xy, confidence > 0)
            boxes = boxes_from(box_centres(tight), box_sizes(tight) * 1.2)
        else:
            xy, confidence = points[1:].transpose(1, 0, 2), scores[1:].T.astype(np.float64)
            boxes = boxes_from(points[0], sizes[:, 0].T * self.architecture.stride)
        score = scores[0] * np.sqrt(confidence.sum(1) / confidence.shape[1])
        order = (-score).argsort(kind="stable")[: np.count_nonzero(score >= max(threshold, TINY))]
        return Poses(self.spec.skeleton, xy[order], confidence[order], score[order], boxes[order])
