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
from posekit.methods.ppn.channels import PERSON_UNIT
from posekit.methods.ppn.decoder import Decoder
from posekit.methods.ppn.proposals import at_proposals, cell_middles, to_pixels

WARY_RADIUS = 2.0
"""Outside a person's box, or for a joint that seems absent, a far proposal is probably a neighbour's."""


class VectorDecoder(Decoder):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        if not (self.options.use_scale and self.options.use_global):
            raise PosekitError("no_scale and no_global change the paper's parse, which only model=ppn uses.")
        self.tolerances = np.float32(self.options.snap_radius) * np.array(spec.skeleton.sigmas, np.float32)

    def __call__(self, scores: Array, fields: Array, threshold: float) -> Poses:
        channels, stride = self.channels.fields, self.architecture.stride
        proposals = self.propose(scores)
        # Evidence only lowers a score, so weak instances can be dropped at once.
        people = np.count_nonzero(proposals.scores[0] >= max(threshold**2, 1e-9))
        if not people:
            return Poses.empty(self.spec.skeleton)
        middles = cell_middles(proposals.cells, fields.shape[2])
        offsets = at_proposals(fields[channels["offset"]], proposals.cells)
        own = fields.reshape(len(fields), -1).take(proposals.cells[0, :people], axis=1)
        extent = np.exp(own[channels["size"]].clip(-4, 4)) * (PERSON_UNIT / stride)
        unit, origin = (extent[0] + extent[1]) / 2, middles[:, 0, :people]
        pointed = origin[:, None] + own[channels["limb"]].reshape(2, -1, people) * unit

        centres = origin + offsets[:, 0, :people] * unit
        parts = middles[:, 1:] + offsets[:, 1:]
        presence = 0.5 + 0.5 * np.tanh(own[channels["presence"]] / 2)
        joints, affinity = self._snap(pointed, presence, parts, proposals.scores[1:], centres, extent)
        evidence = (presence * affinity).sum(0) / (presence.sum(0) + 1e-6)
        # A product of three shares is low even for a clear person. The root lifts it, and keeps the order.
        score = np.sqrt(proposals.scores[0, :people] * np.sqrt(evidence), dtype=np.float64)
        poses = Poses(
            self.spec.skeleton,
            xy=to_pixels(joints.transpose(0, 2, 1), stride),
            confidence=(presence * np.sqrt(0.1 + 0.9 * affinity)).T.astype(np.float64),
            score=score,
            boxes=boxes_from(to_pixels(centres, stride), extent.T * stride),
        )
        poses = suppress_duplicates(poses, self.options.nms_oks)
        return poses[poses.score >= threshold][: 1 if self.options.single_person else None]

    def _snap(
        self, pointed: Array, presence: Array, parts: Array, scores: Array, centres: Array, extent: Array
    ) -> tuple[Array, Array]:
        """Move (2, K, N) joints towards the best of (2, K, M) proposals; also gives its affinity, (K, N)."""
        apart = parts[:, :, None] - pointed[..., None]
        squared = apart[0] ** 2 + apart[1] ** 2
        if self.options.snap_radius > WARY_RADIUS:
            outside = (
                abs(parts[:, :, None] - centres[:, None, :, None]) > 0.55 * extent[:, None, :, None]
            ).any(0)
            squared[outside | (presence < 0.5)[..., None]] *= (self.options.snap_radius / WARY_RADIUS) ** 2
        near = joint_similarity(
            squared, AREA_PER_BOX * extent.prod(0)[:, None], self.tolerances[:, None, None]
        )
        affinities = near * scores[:, None]
        joint, person = np.ogrid[: pointed.shape[1], : pointed.shape[2]]
        best = affinities.argmax(-1)
        affinity = affinities[joint, person, best]
        pull = affinity / (affinity + self.options.half_pull)
        return pointed + apart[:, joint, person, best] * pull, affinity
