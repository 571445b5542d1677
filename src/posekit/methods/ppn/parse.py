"""The paper's decoder: box NMS, then the parse of Eq. 14 along the limb tree."""

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from posekit.core.arrays import Array
from posekit.core.geometry import bounding_boxes, box_centres, box_sizes, boxes_from
from posekit.core.poses import Poses
from posekit.core.similarity import greedy_survivors
from posekit.methods.ppn.decoder import Decoder
from posekit.methods.ppn.layout import SIZE_UNIT
from posekit.methods.ppn.proposals import Proposals, at_proposals, cell_middles, to_pixels

# Lifts every allowed pair's log score above 0, the worth of leaving a row unmatched.
MATCH_BONUS = 1e4


class WindowDecoder(Decoder):
    def __call__(self, scores: Array, fields: Array, threshold: float) -> Poses:
        options, channels = self.options, self.layout.fields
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
            at_proposals(fields[self.layout.fields[name]], cells) for name in ("offset", "size")
        )
        sizes = roots * roots * (SIZE_UNIT / self.architecture.stride)
        return cell_middles(cells, fields.shape[2]) + offsets, sizes

    def _suppress(self, proposals: Proposals, fields: Array) -> Proposals:
        centres, sizes = self._boxes(proposals.cells, fields)
        real = proposals.scores > 0
        sizes *= real
        low, high = centres - sizes / 2, centres + sizes / 2
        overlap = np.minimum(high[..., None], high[:, :, None])
        overlap -= np.maximum(low[..., None], low[:, :, None])
        shared = overlap[0].clip(min=0) * overlap[1]
        # IoU > t, rearranged to spare the division.
        shares = sizes[0] * sizes[1] * (self.options.nms_iou / (1 + self.options.nms_iou))
        kept = greedy_survivors(shared > shares[..., None] + shares[:, None]) & real
        slots = np.argsort(~kept, axis=1, kind="stable")[:, : max(1, kept.sum(1).max())]
        targets = np.arange(len(slots))[:, None]
        return Proposals((proposals.scores * kept)[targets, slots], proposals.cells[targets, slots])

    def _limb_scores(self, cells: Array, fields: Array) -> Array:
        """Eq. 6 for every limb, parent proposal and child proposal, (L, M, M); 0 outside the window."""
        parents, side = self.parts.parents, self.architecture.window
        rows, columns = np.divmod(cells, fields.shape[2])
        down = rows[1:, None] - (rows[parents] - side // 2)[..., None]
        across = columns[1:, None] - (columns[parents] - side // 2)[..., None]
        inside = np.maximum(down.view(np.uintp), across.view(np.uintp)) < side  # negatives wrap round
        channel = (np.arange(len(parents))[:, None, None] * side + down) * side + across
        index = channel * fields[0].size + cells[parents][..., None]
        return fields[self.layout.fields["limb"]].take(index, mode="clip") * inside

    def _match(self, proposals: Proposals, fields: Array) -> Array:
        """For each target and person instance, the proposal's slot, or -1: (T, N)."""
        limbs = self._limb_scores(proposals.cells, fields)
        limbs *= limbs > self.options.limb_threshold
        with np.errstate(divide="ignore"):
            detections = np.log(proposals.scores, dtype=np.float64)
            steps = np.log(limbs) + (detections[1:, None] + MATCH_BONUS)
        people = np.count_nonzero(proposals.scores[0])
        chosen = np.full((len(detections), people), -1)
        paths = np.full(chosen.shape, -np.inf)
        chosen[0], paths[0] = np.arange(people), detections[0, :people]
        for part in self.parts.order:
            parent = self.parts.parents[part - 1]
            worth = np.maximum(steps[part - 1].take(chosen[parent], axis=0) + paths[parent, :, None], 0)
            rows, slots = linear_sum_assignment(worth, maximize=True)
            won = worth[rows, slots]
            if not won.all():
                rows, slots, won = rows[won > 0], slots[won > 0], won[won > 0]
            chosen[part][rows] = slots
            paths[part][rows] = won - MATCH_BONUS if self.options.use_global else detections[part][slots]
        return chosen

    def _poses(self, proposals: Proposals, chosen: Array, fields: Array, threshold: float) -> Poses:
        targets, found = np.arange(len(chosen))[:, None], chosen >= 0
        centres, sizes = self._boxes(proposals.cells[targets, chosen], fields)
        points, scores = (
            to_pixels(centres, self.architecture.stride),
            proposals.scores[targets, chosen] * found,
        )
        if not found.all():
            for part in self.parts.order:  # a lost joint still needs a place: its parent's is the best guess
                np.copyto(points[part], points[self.parts.parents[part - 1]], where=~found[part, :, None])
        first, second = self.parts.to_joints.T
        xy = ((points[first] + points[second]) / 2).transpose(1, 0, 2)
        confidence = np.minimum(scores[first], scores[second]).T.astype(np.float64)
        if self.parts.on_head:
            tight = bounding_boxes(xy, confidence > 0)
            boxes = boxes_from(box_centres(tight), box_sizes(tight) * 1.2)
        else:
            boxes = boxes_from(points[0], sizes[:, 0].T * self.architecture.stride)
        score = scores[0] * np.sqrt(confidence.mean(1))
        order = np.argsort(-score, kind="stable")
        order = order[(score[order] > 0) & (score[order] >= threshold)]
        return Poses(self.spec.skeleton, xy[order], confidence[order], score[order], boxes[order])
