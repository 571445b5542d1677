"""The decoder of vector links: a person points at each joint, which then snaps to a part proposal.

No joint depends on another, so a missed elbow doesn't cost the wrist, and no window limits a limb.
"""

import numpy as np

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.geometry import boxes_from
from posekit.core.poses import Poses
from posekit.core.similarity import AREA_PER_BOX, joint_similarity, suppress_duplicates
from posekit.core.spec import ModelSpec
from posekit.methods.ppn.channels import LOG_SIZE_LIMIT, PERSON_UNIT
from posekit.methods.ppn.decoder import Decoder
from posekit.methods.ppn.proposals import at_proposals, cell_middles, to_pixels

WARY_RADIUS = 2.0
"""The most that `snap_radius` can be outside a person's box, or for a joint that seems absent.

In those cases, a distant proposal probably belongs to a neighbour.
"""
BOX_REACH = 0.55
"""A proposal is outside a person's box if it is further from the centre than this share of the box's side."""


class VectorDecoder(Decoder):
    """Decodes vector links in NumPy. Inside, points are in cells, with x and y on the first axis."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        if not (self.options.use_scale and self.options.use_global):
            raise PosekitError("no_scale and no_global change the paper's parse, which only model=ppn uses.")
        self.tolerances = np.float32(self.options.snap_radius) * np.array(spec.skeleton.sigmas, np.float32)

    def __call__(self, scores: Array, fields: Array, threshold: float) -> Poses:
        channels = self.channels.fields
        stride = self.architecture.stride
        proposals = self.propose(scores)
        # A pose scores at most the root of its person's score, so weak people can be dropped at once.
        people = np.count_nonzero(proposals.scores[0] >= max(threshold**2, 1e-9))
        if not people:
            return Poses.empty(self.spec.skeleton)
        middles = cell_middles(proposals.cells, fields.shape[2])
        offsets = at_proposals(fields[channels["offset"]], proposals.cells)
        parts = middles[:, 1:] + offsets[:, 1:]

        # Each person's cell gives their box, and vectors in units of that box's mean side.
        person_fields = fields.reshape(len(fields), -1).take(proposals.cells[0, :people], axis=1)
        log_sizes = person_fields[channels["size"]].clip(-LOG_SIZE_LIMIT, LOG_SIZE_LIMIT)
        sizes = np.exp(log_sizes) * (PERSON_UNIT / stride)
        unit = (sizes[0] + sizes[1]) / 2
        origin = middles[:, 0, :people]
        centres = origin + offsets[:, 0, :people] * unit
        pointed = origin[:, None] + person_fields[channels["limb"]].reshape(2, -1, people) * unit
        presence = 0.5 + 0.5 * np.tanh(person_fields[channels["presence"]] / 2)  # a sigmoid, without overflow

        joints, affinity = self._snap(pointed, presence, parts, proposals.scores[1:], centres, sizes)
        # How well part proposals back up the joints that should be there.
        evidence = (presence * affinity).sum(0) / (presence.sum(0) + 1e-6)
        # A product of scores below 1 is low even for a clear person. The root lifts it, and keeps the order.
        score = np.sqrt(proposals.scores[0, :people] * np.sqrt(evidence), dtype=np.float64)
        # A joint without a proposal keeps some confidence, since the vector alone still places it.
        confidence = presence * np.sqrt(0.1 + 0.9 * affinity)
        poses = Poses(
            self.spec.skeleton,
            xy=to_pixels(joints.transpose(0, 2, 1), stride),
            confidence=confidence.T.astype(np.float64),
            score=score,
            boxes=boxes_from(to_pixels(centres, stride), sizes.T * stride),
        )
        poses = suppress_duplicates(poses, self.options.nms_oks)
        poses = poses[poses.score >= threshold]
        return poses[:1] if self.options.single_person else poses

    def _snap(
        self, pointed: Array, presence: Array, parts: Array, scores: Array, centres: Array, sizes: Array
    ) -> tuple[Array, Array]:
        """Pull each joint from where its person `pointed`, (2, K, N), towards the best of `parts`, (2, K, M).

        The best proposal has the highest affinity, which is its score times its keypoint similarity to the
        pointed position. Returns the moved joints, (2, K, N), and those affinities, (K, N).
        """
        radius = self.options.snap_radius
        steps = parts[:, :, None] - pointed[..., None]
        squared_distances = steps[0] ** 2 + steps[1] ** 2
        if radius > WARY_RADIUS:
            from_centre = abs(parts[:, :, None] - centres[:, None, :, None])
            outside_box = (from_centre > BOX_REACH * sizes[:, None, :, None]).any(0)
            seems_absent = (presence < 0.5)[..., None]
            # Stretching a distance has the same effect as shrinking the radius.
            squared_distances[outside_box | seems_absent] *= (radius / WARY_RADIUS) ** 2
        areas = AREA_PER_BOX * sizes.prod(0)[:, None]
        nearness = joint_similarity(squared_distances, areas, self.tolerances[:, None, None])
        affinities = nearness * scores[:, None]
        joint, person = np.ogrid[: pointed.shape[1], : pointed.shape[2]]
        best = affinities.argmax(-1)
        affinity = affinities[joint, person, best]
        pull = affinity / (affinity + self.options.half_pull)
        return pointed + steps[:, joint, person, best] * pull, affinity
