"""The paper's decoder, for window links: box NMS, then Hungarian matching along the limb tree (Eq. 14).

Proposals are held in padded (T, M) arrays. A *slot* is a proposal's column there.
"""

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

MATCH_BONUS = 1e4
"""Added to each allowed pair's log score, so that any match is worth more than none, which is worth 0."""
TINY = 1e-30
"""Keeps the logarithm of a zero score finite."""
JOINT_BOX_MARGIN = 1.2
"""Where only a head box is predicted, a pose's box is that of its joints, enlarged by this factor."""


@lru_cache(maxsize=64)
def _slot_pairs(slots: int) -> tuple[Array, ...]:
    """List every pair of slots as two arrays: the earlier slot, which scores higher, and the later one."""
    return np.triu_indices(slots, 1)


def _flat_indices(slots: Array, row_length: int) -> Array:
    """Convert each target's slots, (T, N), to indices into a flattened (T, `row_length`) array."""
    return slots + np.arange(0, len(slots) * row_length, row_length)[:, None]


class WindowDecoder(Decoder):
    def __call__(self, scores: Array, fields: Array, threshold: float) -> Poses:
        if self.options.single_person:
            flat_scores = scores.reshape(len(scores), -1)
            proposals = Proposals(flat_scores.max(1)[:, None], flat_scores.argmax(1)[:, None])
            return self._poses(proposals, np.zeros_like(proposals.cells), fields, threshold)
        if self.options.use_scale:
            proposals = self._suppress(self.propose(scores), fields)
        else:
            response = fields[self.channels.fields["response"]]
            local_maxima = np.stack([cv2.dilate(part, np.ones((3, 3), np.uint8)) for part in response])
            proposals = self.propose(response * (local_maxima == response))
        if not proposals.scores[0, 0]:  # no person was proposed
            return Poses.empty(self.spec.skeleton)
        return self._poses(proposals, self._match(proposals, fields), fields, threshold)

    def _boxes(self, cells: Array, fields: Array) -> tuple[Array, Array]:
        """Return the centres and the sizes of the boxes that these cells propose, (2, T, M), in cells."""
        offsets, roots = (
            at_proposals(fields[self.channels.fields[name]], cells) for name in ("offset", "size")
        )
        sizes = roots * roots * (SIZE_UNIT / self.architecture.stride)
        return cell_middles(cells, fields.shape[2]) + offsets, sizes

    def _suppress(self, proposals: Proposals, fields: Array) -> Proposals:
        """Apply box NMS to each target's proposals, and move the survivors to the first slots."""
        slot_count = proposals.scores.shape[1]
        centres, sizes = self._boxes(proposals.cells, fields)
        real = proposals.scores > 0
        sizes *= real  # so that padding overlaps nothing
        targets, better, worse = self._overlapping_pairs(centres, sizes)
        starts = targets * slot_count
        survivors = greedy_survivors(real.size, starts + better, starts + worse)
        kept = survivors.reshape(real.shape) & real
        most_kept = max(1, kept.sum(1).max())
        kept_first = np.argsort(~kept, axis=1, kind="stable")[:, :most_kept]
        indices = _flat_indices(kept_first, slot_count)
        return Proposals((proposals.scores * kept).take(indices), proposals.cells.take(indices))

    def _overlapping_pairs(self, centres: Array, sizes: Array) -> tuple[Array, Array, Array]:
        """Find the pairs of one target's boxes whose IoU exceeds `nms_iou`.

        Returns each pair's target, its better slot and its worse slot.
        """
        _, target_count, slot_count = sizes.shape
        # IoU > t is the same as overlap > t / (1 + t) x the sum of the two areas, which needs no division.
        area_shares = sizes[:1] * sizes[1:] * (self.options.nms_iou / (1 + self.options.nms_iou))
        boxes = np.concatenate([centres - sizes / 2, centres + sizes / 2, area_shares])
        # With the targets on the last axis, each slot is a contiguous row, which NumPy gathers fastest.
        left, top, right, bottom, area_share = boxes.transpose(0, 2, 1).copy()
        better, worse = _slot_pairs(slot_count)

        def paired(combine: np.ufunc, values: Array) -> Array:
            # One coordinate at a time, since larger temporaries cost fresh memory pages on every call.
            first = values.take(better, axis=0)
            return combine(first, values.take(worse, axis=0), out=first)

        overlap_width = paired(np.minimum, right) - paired(np.maximum, left)
        overlap_height = paired(np.minimum, bottom) - paired(np.maximum, top)
        overlapping = (overlap_width * overlap_height > paired(np.add, area_share)) & (overlap_width > 0)
        pairs, targets = np.divmod(np.flatnonzero(overlapping), target_count)
        return targets, better[pairs], worse[pairs]

    def _limb_scores(self, cells: Array, fields: Array) -> Array:
        """Look up each limb's score (Eq. 6) from every parent proposal to every child proposal, (L, M, M).

        The score is 0 where the child lies outside the parent's window.
        """
        parents = self.parts.parents
        side = self.architecture.window
        rows, columns = np.divmod(cells, fields.shape[2])
        window_row = rows[1:, None] - (rows[parents] - side // 2)[..., None]
        window_column = columns[1:, None] - (columns[parents] - side // 2)[..., None]
        # Viewed as unsigned, negative numbers are huge, so one comparison checks all four edges.
        inside = np.maximum(window_row.view(np.uintp), window_column.view(np.uintp)) < side
        channel = (np.arange(len(parents))[:, None, None] * side + window_row) * side + window_column
        index = channel * fields[0].size + cells[parents][..., None]
        return fields[self.channels.fields["limb"]].take(index, mode="clip") * inside

    def _match(self, proposals: Proposals, fields: Array) -> Array:
        """Assign part proposals to people, limb by limb from the person outwards.

        Returns the slot that each person takes for each target, (T, N), or -1 where they take none.
        """
        limbs = self._limb_scores(proposals.cells, fields)
        # A step from a parent to a child multiplies the path's score by the limb's and the child's.
        step_scores = limbs * proposals.scores[1:, None] * (limbs > self.options.limb_threshold)
        step_worths = np.log(step_scores + TINY) + MATCH_BONUS * (step_scores > 0)
        log_scores = np.log(proposals.scores + TINY)
        people = np.count_nonzero(proposals.scores[0])
        chosen = np.zeros((len(log_scores), people), np.intp)
        chosen[0] = np.arange(people)
        # The log score of the path from each person to each of their parts. A broken path has -MATCH_BONUS,
        # so that no later step can lift it above 0.
        paths = np.full(chosen.shape, -MATCH_BONUS)
        paths[0] = log_scores[0, :people]
        parents = self.parts.parents.tolist()
        for part in self.parts.order:
            limb = part - 1
            parent = parents[limb]
            worth = step_worths[limb].take(chosen[parent], axis=0)
            worth += paths[parent, :, None]
            np.maximum(worth, 0.0, out=worth)
            rows, slots = linear_sum_assignment(worth, maximize=True)
            path = worth[rows, slots] - MATCH_BONUS
            if not self.options.use_global:
                path = np.where(path > -MATCH_BONUS, log_scores[part, slots], path)
            chosen[part][rows] = slots
            paths[part][rows] = path
        chosen[paths <= -MATCH_BONUS] = -1
        return chosen

    def _poses(self, proposals: Proposals, chosen: Array, fields: Array, threshold: float) -> Poses:
        """Turn each person's `chosen` slots, (T, N), into the poses that score `threshold` or more."""
        found = chosen >= 0
        indices = _flat_indices(chosen, proposals.cells.shape[1])
        centres, sizes = self._boxes(proposals.cells.take(indices), fields)
        points = to_pixels(centres, self.architecture.stride)
        scores = proposals.scores.take(indices) * found
        self._place_lost_parts(points, found)
        if self.parts.on_head:
            xy = points[self.parts.to_joints].mean(1).transpose(1, 0, 2)
            confidence = scores[self.parts.to_joints].min(1).T.astype(np.float64)
            tight = bounding_boxes(xy, confidence > 0)
            boxes = boxes_from(box_centres(tight), box_sizes(tight) * JOINT_BOX_MARGIN)
        else:
            xy = points[1:].transpose(1, 0, 2)
            confidence = scores[1:].T.astype(np.float64)
            boxes = boxes_from(points[0], sizes[:, 0].T * self.architecture.stride)
        score = scores[0] * np.sqrt(confidence.sum(1) / confidence.shape[1])
        reported = np.count_nonzero(score >= max(threshold, TINY))
        order = (-score).argsort(kind="stable")[:reported]
        return Poses(self.spec.skeleton, xy[order], confidence[order], score[order], boxes[order])

    def _place_lost_parts(self, points: Array, found: Array) -> None:
        """Move each part that was not found to its parent, the best guess at its position, in place."""
        found_for_everyone: list[bool] = list(np.logical_and.reduce(found, axis=1))
        for part in self.parts.order:
            if not found_for_everyone[part]:
                np.copyto(points[part], points[self.parts.parents[part - 1]], where=~found[part, :, None])
