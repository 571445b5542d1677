"""Decodes MPN's heatmaps into keypoints in the crop's pixels."""

from posekit.core.arrays import Array
from posekit.methods.heatmaps import cells_to_pixels, locate_peaks
from posekit.methods.mpn.options import MpnDecoding


def decode(heatmaps: Array, options: MpnDecoding) -> tuple[Array, Array]:
    """Turn heatmaps (N, K, H, W) into positions (N, K, 2) and confidences (N, K)."""
    cells, confidence = locate_peaks(heatmaps, options.blur, options.subpixel)
    return cells_to_pixels(cells), confidence
